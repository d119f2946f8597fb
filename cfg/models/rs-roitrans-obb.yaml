# A suffix picks a scale: rs-roitrans-obb-n.yaml. docs/models.md explains the keys.
rsyolo: 1
about: "RoI Transformer, the baseline of its GA and HRD forms"
trainer: two-stage
nc: 15 # training takes it from the dataset

scale: m
scales:
  n:
    <<: &seamless {angle: phases, turn: 1, learner: {type: KLD, weight: 5.5}}
    backbone: resnet18.a1_in1k
    width: 64
    hidden: [256, 256]
    samples: 128
  m: # the papers' baseline
    <<: &paper {angle: offset, turn: 0, learner: {type: SmoothL1, beta: 1, deviations: [0.1, 0.1, 0.2, 0.2, 1]}}
    backbone: resnet50.a1_in1k
    width: 256
    hidden: [1024, 1024]
    samples: 512
  l:
    <<: *paper
    backbone: resnet101.a1_in1k
    width: 256
    hidden: [1024, 1024]
    samples: 512

# [from, repeats, module, args]
backbone:
  - [-1, 1, Timm, [$backbone, [4, 8, 16, 32]]]
head:
  - [-1, 1, FPN, [$width]]
  - [-1, 1, ExtraLevels, [1, {learnt: false}]] # 2: the pyramid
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
  box: {type: SmoothL1, beta: 1, deviations: [0.05, 0.05, 0.1, 0.1, 0.5]}

# Defaults for `yolo train`. A recipe, and then typed options, override them.
train:
  optimizer: AdamW
  cos_lr: true
