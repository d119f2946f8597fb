# HIT-UAV (Suo et al. 2023), thermal drone frames under CC BY 4.0. This is its `rotate_xml` folder.
homepage: https://github.com/suojiashun/HIT-UAV-Infrared-Thermal-Dataset
path: hit-uav
format: voc
train: {images: JPEGImages, labels: Annotations, list: ImageSets/Main/train.txt}
val: {images: JPEGImages, labels: Annotations, list: ImageSets/Main/val.txt}
test: {images: JPEGImages, labels: Annotations, list: ImageSets/Main/test.txt}
names: [Person, Car, Bicycle, OtherVehicle]
ignore: [DontCare]
