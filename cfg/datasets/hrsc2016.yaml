# HRSC2016 (Liu et al. 2017), with every ship as one class. Papers train on trainval and report on test.
homepage: https://www.kaggle.com/datasets/guofeng/hrsc2016
path: HRSC2016
format: hrsc
train: {images: FullDataSet/AllImages, labels: FullDataSet/Annotations, list: ImageSets/train.txt}
val: {images: FullDataSet/AllImages, labels: FullDataSet/Annotations, list: ImageSets/val.txt}
test: {images: FullDataSet/AllImages, labels: FullDataSet/Annotations, list: ImageSets/test.txt}
names: [ship]
