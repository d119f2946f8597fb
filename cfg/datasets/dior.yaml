# DIOR (Li et al. 2020) with its horizontal boxes, in its own split of 1:1:2.
homepage: https://gcheng-nwpu.github.io/#Datasets
path: DIOR
format: voc
# Where `labels` is a list, the first folder that exists is read.
train: {images: JPEGImages-trainval, labels: &labels [Annotations/Horizontal Bounding Boxes, Annotations], list: ImageSets/Main/train.txt}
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
