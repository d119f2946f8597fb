# RSOD (Long et al. 2017): one download for each class, unpacked side by side.
homepage: https://github.com/RSIA-LIESMARS-WHU/RSOD-Dataset-
path: RSOD
format: voc
# It has no split, so a seeded one is made.
train:
  - {images: aircraft/JPEGImages, labels: aircraft/Annotation}
  - {images: oiltank/JPEGImages, labels: oiltank/Annotation}
  - {images: overpass/JPEGImages, labels: overpass/Annotation}
  - {images: playground/JPEGImages, labels: playground/Annotation}
names: [aircraft, oiltank, overpass, playground]
