# NWPU VHR-10 (Cheng et al. 2014) with its own horizontal boxes, for research use only.
homepage: https://gcheng-nwpu.github.io/#Datasets
path: nwpu-vhr10
format: nwpu
train: {images: positive image set, labels: ground truth, list: train.txt}
val: {images: positive image set, labels: ground truth, list: val.txt}
# The download has no split. Without those two lists of names, a seeded one is made of all this.
unsplit:
  - {images: positive image set, labels: ground truth}
  - {images: negative image set}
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
