# DIOR-R (Cheng et al. 2022): DIOR's pictures and split, with oriented boxes.
homepage: https://gcheng-nwpu.github.io/#Datasets
path: DIOR
format: voc
train: {images: JPEGImages-trainval, labels: &labels Annotations/Oriented Bounding Boxes, list: ImageSets/Main/train.txt}
val: {images: JPEGImages-trainval, labels: *labels, list: ImageSets/Main/val.txt}
test: {images: JPEGImages-test, labels: *labels, list: ImageSets/Main/test.txt}
names:
  - airplane
  - airport
  - baseballfield
  - basketballcourt
  - bridge
  - chimney
  - dam
  - Expressway-Service-area
  - Expressway-toll-station
  - golffield
  - groundtrackfield
  - harbor
  - overpass
  - ship
  - stadium
  - storagetank
  - tenniscourt
  - trainstation
  - vehicle
  - windmill
