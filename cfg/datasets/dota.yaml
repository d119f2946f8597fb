# DOTA-v1.0 (Xia et al. 2018), for academic use only. Unpack the download; nothing needs splitting or converting.
homepage: https://captain-whu.github.io/DOTA/dataset.html
path: DOTA
format: dota
# Where `labels` is a list, the first folder that exists is read.
train: {images: train/images, labels: [train/labelTxt, train/labelTxt-v1.0/labelTxt, train/labelTxt-v1.0]}
val: {images: val/images, labels: [val/labelTxt, val/labelTxt-v1.0/labelTxt, val/labelTxt-v1.0]}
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
