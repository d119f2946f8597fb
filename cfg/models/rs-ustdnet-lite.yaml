# A suffix picks a scale: rs-ustdnet-lite-n.yaml. docs/models.md explains the keys and the ablations.
rsyolo: 1
about: "USTDNet with depthwise separable convolutions in its backbone; horizontal boxes"
nc: 20 # training takes it from the dataset

scale: m
scales:
  n: {backbone: resnet50.a1_in1k, blocks: 1, width: 64, extra: 0, depth: 2}
  m: {backbone: resnet50.a1_in1k, blocks: null, width: 256, extra: 2, depth: 4}
  l: {backbone: resnet101.a1_in1k, blocks: null, width: 256, extra: 2, depth: 4} # the paper's

# [from, repeats, module, args]
backbone:
  # For plain bottlenecks: [-1, 1, Timm, [$backbone, [8, 16, 32], $blocks]]
  - [-1, 1, FMMResNet, [$backbone, [8, 16, 32], $blocks, {deform: true, se: true, depthwise: true}]]
head:
  - [-1, 1, FPN, [$width]]
  - [-1, 1, ExtraLevels, [$extra]]
  # For RetinaNet's head, with `assigner: MaxIoU` and `cls: Focal`:
  # [-1, 1, RetinaHead, [$depth, {sizes: [4, 5.04, 6.35], ratios: [0.5, 1, 2], angle: none}]]
  - [-1, 1, PointHead, [$depth]]

assigner: FCOS
losses:
  cls: {type: QFL, beta: 2}
  box: {type: GIoU, weight: 2}

# Defaults for `yolo train`. A recipe, and then typed options, override them.
train:
  optimizer: Muon
  cos_lr: true
  backbone_lr: 1 # its 3x3 layers start from random weights
