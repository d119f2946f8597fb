# DOTA-v1.5: v1.0's pictures with more labels, for academic use only.
homepage: https://captain-whu.github.io/DOTA/dataset.html
path: DOTA
format: dota
# Where `labels` is a list, the first folder that exists is read.
train: {images: train/images, labels: [train/labelTxt-v1.5/DOTA-v1.5_train, train/labelTxt-v1.5]}
val: {images: val/images, labels: [val/labelTxt-v1.5/DOTA-v1.5_val, val/labelTxt-v1.5]}
test: {images: test/images}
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
