# A suffix picks a scale: rs-yolov5-n.yaml. docs/models.md explains the keys and the ablations.
rsyolo: 1
about: "The original, anchor-based YOLOv5 with Focal, CIoU and autoanchor; horizontal boxes"
nc: 80 # training takes it from the dataset
rect: true # the minimal letterbox

scale: s
scales: # depth, width, most channels
  n: [0.33, 0.25, 1024]
  s: [0.33, 0.50, 1024] # the paper's
  m: [0.67, 0.75, 1024]
  l: [1.00, 1.00, 1024]

# [from, repeats, module, args]
backbone:
  - [-1, 1, Focus, [64, 3]]
  - [-1, 1, Conv, [128, 3, 2]]
  - [-1, 3, C3, [128]]
  - [-1, 1, Conv, [256, 3, 2]]
  - [-1, 9, C3, [256]] # 4: stride 8
  - [-1, 1, Conv, [512, 3, 2]]
  - [-1, 9, C3, [512]] # 6: stride 16
  - [-1, 1, Conv, [1024, 3, 2]]
  - [-1, 1, SPP, [1024, [5, 9, 13]]]
  - [-1, 3, C3, [1024, false]]
head:
  - [-1, 1, Conv, [512, 1, 1]] # 10
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 3, C3, [512, false]]
  - [-1, 1, Conv, [256, 1, 1]] # 14
  - [-1, 1, nn.Upsample, [null, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 3, C3, [256, false]] # 17: stride 8
  - [-1, 1, Conv, [256, 3, 2]]
  - [[-1, 14], 1, Concat, [1]]
  - [-1, 3, C3, [512, false]] # 20: stride 16
  - [-1, 1, Conv, [512, 3, 2]]
  - [[-1, 10], 1, Concat, [1]]
  - [-1, 3, C3, [1024, false]] # 23: stride 32
  - - [17, 20, 23]
    - 1
    - YOLOv5Head
    - - anchors: [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
        autoanchor: true

assigner: {type: AnchorRatio, ratio: 4}
losses:
  box: {type: CIoU, weight: 0.05} # or GIoU
  obj: {type: BCE, weight: 1.0}
  cls: {type: Focal, weight: 0.5} # or BCE

# Defaults for `yolo train`. A recipe, and then typed options, override them.
train:
  optimizer: Muon
  cos_lr: true
