# A suffix picks a scale: rs-hrd-roitrans-obb-n.yaml. docs/models.md explains the keys.
rsyolo: 1
about: "RoI Transformer with HRNet and KLD"
trainer: two-stage
nc: 15 # training takes it from the dataset

scale: m
scales:
  n:
    <<: &seamless {angle: phases, turn: 1, learner: {type: KLD, weight: 5.5}}
    backbone: hrnet_w18.ms_aug_in1k
    blocks: 2
    width: 64
    hidden: [256, 256]
    samples: 128
  m: # the paper's
    <<: &paper {angle: offset, turn: 0, learner: {type: SmoothL1, beta: 1, deviations: [0.1, 0.1, 0.2, 0.2, 1]}}
    backbone: hrnet_w18.ms_aug_in1k
    blocks: null
    width: 256
    hidden: [1024, 1024]
    samples: 512
  l:
    <<: *paper
    backbone: hrnet_w32.ms_in1k
    blocks: null
    width: 256
    hidden: [1024, 1024]
    samples: 512

# [from, repeats, module, args]
backbone:
  - [-1, 1, Timm, [$backbone, [4, 8, 16, 32], $blocks]]
head:
  - [-1, 1, HRFPN, [$width]]
  - [-1, 1, ExtraLevels, [1]] # 2: the pyramid
  - [-1, 1, RPN, [{spacing: 23, sizes: [8], ratios: [0.5, 1, 2]}]]
  - [[2, -1], 1, RoILearner, [$hidden, $samples, {angle: $angle}]]
  - [[2, -1], 1, RotatedHead, [$hidden, $samples]]

assigner:
  rpn: {type: MaxIoU, positive: 0.7, negative: 0.3}
  roi: {type: MaxIoU, positive: 0.5, negative: 0.5, best: false}
  head: {type: MaxIoU, positive: 0.5, negative: 0.5, best: false}
losses:
  rpn_cls: BCE
  rpn_box: SmoothL1
  roi_cls: CrossEntropy
  roi_box: $learner
  roi_angle: {type: SquareAngle, weight: $turn}
  cls: CrossEntropy
  box: {type: KLD, weight: 5.5} # or GWD, KFIoU, or the SmoothL1 of rs-roitrans-obb.yaml
  angle: {type: SquareAngle, weight: 1}

# Defaults for `yolo train`. A recipe, and then typed options, override them.
train:
  optimizer: AdamW
  cos_lr: true
