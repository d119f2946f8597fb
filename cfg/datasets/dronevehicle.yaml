# DroneVehicle (Sun et al. 2022): each frame in colour, and in infrared in the folders that end in r.
homepage: https://github.com/VisDrone/DroneVehicle
path: DroneVehicle
format: voc
train:
  - {images: train/trainimg, labels: train/trainlabel}
  - {images: train/trainimgr, labels: train/trainlabelr}
val:
  - {images: val/valimg, labels: val/vallabel}
  - {images: val/valimgr, labels: val/vallabelr}
test:
  - {images: test/testimg, labels: test/testlabel}
  - {images: test/testimgr, labels: test/testlabelr}
names: [car, truck, bus, van, freight car]
aliases: {feright car: freight car, feright: freight car, truvk: truck}
ignore: ["*"] # a stray label
