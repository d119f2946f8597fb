# NWPU VHR-10 (Cheng et al. 2014) with the outlines of Su et al. 2019, for research use only.
homepage: https://github.com/chaozhong2010/VHR-10_dataset_coco
path: nwpu-vhr10
format: coco
rectangles: true # four-point outlines become minimum-area rectangles too
train: {images: positive image set, labels: instances_train2017.json}
val: {images: positive image set, labels: instances_val2017.json}
names:
  - airplane
  - ship
  - storage_tank
  - baseball_diamond
  - tennis_court
  - basketball_court
  - ground_track_field
  - harbor
  - bridge
  - vehicle
