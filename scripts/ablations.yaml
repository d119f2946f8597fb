# For `scripts/compare.py ablations=True`: each variant of a model YAML, as the pieces of its text to replace.
rs-retina-obb:
  fpn: {"1, FIFN,": "1, FPN,"}
  pan: {"1, FIFN,": "1, PAN,"}
  maxiou: {"assigner: TSDA": "assigner: MaxIoU"}
  atss: {"assigner: TSDA": "assigner: ATSS"}
  smoothl1: {"KLD, weight: 5.5": "SmoothL1, weight: 1", "angle: $angle": "angle: offset"}
  gwd: {"type: KLD": "type: GWD"}
  kfiou: {"type: KLD": "type: KFIoU"}
rs-ga-roitrans-obb:
  fixed_anchors: {"1, GuidedRPN,": "1, RPN, []] #"}
rs-hrd-roitrans-obb:
  smoothl1: {"  box: {type: KLD, weight: 5.5}": "  box: {type: SmoothL1, beta: 1, deviations: [0.05, 0.05, 0.1, 0.1, 0.5]}"}
  gwd: {"  box: {type: KLD": "  box: {type: GWD"}
  kfiou: {"  box: {type: KLD": "  box: {type: KFIoU"}
rs-ustdnet:
  bottleneck: &bottleneck {"1, FMMResNet,": "1, Timm, [$backbone, [8, 16, 32], $blocks]] #"}
  retinanet:
    <<: *bottleneck
    "1, PointHead, [$depth]": "1, RetinaHead, [$depth, {sizes: [4, 5.04, 6.35], ratios: [0.5, 1, 2], angle: none}]"
    "\nassigner: FCOS": "\nassigner: MaxIoU"
    "QFL, beta: 2": "Focal"
  no_deform: {"deform: true": "deform: false"}
  no_se: {"se: true, depthwise": "se: false, depthwise"}
rs-yolov5:
  giou_bce: {"type: CIoU": "type: GIoU", "type: Focal": "type: BCE"}
  fixed_anchors: {"autoanchor: true": "autoanchor: false"}
rs-yolo-obb:
  adamw: {"optimizer: Muon": "optimizer: AdamW"}
  paper_tsda: {"smallest: 3": "smallest: 0"}
  predicted_tsda: {"smallest: 3": "smallest: 3, predicted: 0.5, most: 13"}
  focal: {"quality: true": "quality: false", "QFL, beta: 2": "Focal"}
