# A suffix picks a scale: rs-retina-obb-n.yaml. docs/models.md explains the keys and the ablations.
rsyolo: 1
about: "Improved RetinaNet: FIFN, TSDA, Focal and KLD"
nc: 15 # training takes it from the dataset

scale: m
scales:
  n: {backbone: resnet18.a1_in1k, width: 64, extra: 0, depth: 2, anchor: 3, angle: phases, balance: 0.5}
  m: {backbone: resnext50_32x4d.a1h_in1k, width: 256, extra: 2, depth: 4, anchor: 3, angle: phases, balance: 0.5}
  # The paper's network.
  l: {backbone: resnext101_32x4d.gluon_in1k, width: 256, extra: 2, depth: 4, anchor: 4, angle: offset, balance: 0}

# [from, repeats, module, args]
backbone:
  - [-1, 1, Timm, [$backbone, [8, 16, 32]]]
head:
  - [-1, 1, FIFN, [$width]] # or FPN, or PAN
  - [-1, 1, ExtraLevels, [$extra]]
  - [-1, 1, RetinaHead, [$depth, {sizes: [$anchor], ratios: [1], angles: [0], angle: $angle, balance: $balance}]]

assigner: TSDA # or MaxIoU, or ATSS
losses:
  cls: {type: Focal, alpha: 0.25, gamma: 2}
  box: {type: KLD, weight: 5.5} # or GWD, KFIoU, or SmoothL1 at weight 1
  angle: {type: SquareAngle, weight: 1}

# Defaults for `yolo train`. A recipe, and then typed options, override them.
train:
  optimizer: Muon
  cos_lr: true
