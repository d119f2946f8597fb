# DOTA-v2.0 (Ding et al. 2021), for academic use only.
# Its download has only the new pictures: put v1.0's beside them, in the same `images` folders.
homepage: https://captain-whu.github.io/DOTA/dataset.html
path: DOTA-v2.0
format: dota
# Where `labels` is a list, the first folder that exists is read.
train: {images: train/images, labels: [train/labelTxt-v2.0/DOTA-v2.0_train, train/labelTxt-v2.0, train/labelTxt]}
val: {images: val/images, labels: [val/labelTxt-v2.0/DOTA-v2.0_val, val/labelTxt-v2.0, val/labelTxt]}
test: {images: test-dev/images}
tile: 1024
overlap: 200
# In the order of Ultralytics' DOTA weights.
names:
  - plane
  - ship
  - storage-tank
  - baseball-diamond
  - tennis-court
  - basketball-court
  - ground-track-field
  - harbor
  - bridge
  - large-vehicle
  - small-vehicle
  - helicopter
  - roundabout
  - soccer-ball-field
  - swimming-pool
  - container-crane
  - airport
  - helipad
