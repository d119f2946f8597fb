# A suffix picks a scale: rs-yolo-obb-s.yaml. docs/models.md explains the keys and the ablations.
rsyolo: 1
about: "Ours: the backbone and neck of YOLO11-OBB under a head with TSDA, QFL, KLD and exact IoU"
nc: 15 # training takes it from the dataset

scale: n
scales: # depth, width, most channels
  n: [0.50, 0.25, 1024]
  s: [0.50, 0.50, 1024]
  m: [0.50, 1.00, 512]
  l: [1.00, 1.00, 512]

# [from, repeats, module, args]. Layers 0 to 22 are numbered as Ultralytics' are, so that its weights load into them.
backbone:
  - [-1, 1, Conv, [64, 3, 2]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 2, C3k2, [256, false, 0.25]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 2, C3k2, [512, false, 0.25]] # 4: stride 8
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 2, C3k2, [512, true]] # 6: stride 16
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 2, C3k2, [1024, true]]
  - [-1, 1, SPPF, [1024, 5]]
  - [-1, 2, C2PSA, [1024]] # 10: stride 32

head:
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 2, C3k2, [512, false]] # 13
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 2, C3k2, [256, false]] # 16: stride 8
  - [-1, 1, Conv, [256, 3, 2]]
  - [[-1, 13], 1, Concat, [1]]
  - [-1, 2, C3k2, [512, false]] # 19: stride 16
  - [-1, 1, Conv, [512, 3, 2]]
  - [[-1, 10], 1, Concat, [1]]
  - [-1, 2, C3k2, [1024, true]] # 22: stride 32
  - [[16, 19, 22], 1, OneWidth, []]
  - [-1, 1, RetinaHead, [1, {sizes: [3], angle: phases, balance: 0.5, quality: true}]]

assigner: {type: TSDA, smallest: 3}

losses:
  cls: {type: QFL, beta: 2}
  box: {type: KLD, weight: 2}
  iou: {type: IoU, weight: 2}
  angle: {type: SquareAngle, weight: 0.5}

# Defaults for `yolo train`. A recipe, and then typed options, override them.
train:
  optimizer: Muon
  cos_lr: true
