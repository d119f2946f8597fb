# The batch, rate and epochs of the YOLOv5 paper. It states no others, so those are YOLOv5 5.0's:
#   yolo train model=rs-yolov5.yaml data=nwpu-vhr10.yaml cfg=yolov5-remote-sensing.yaml
epochs: 1000
patience: 0
batch: 4
nbs: 64
imgsz: 640

optimizer: SGD
lr0: 0.01
momentum: 0.937
weight_decay: 0.0005
decay_all: false
backbone_lr: 1.0
clip: 10
ema: true

warmup_epochs: 3
warmup_ratio: 0
cos_lr: true
lrf: 0.2

freeze_stages: 0
freeze_norm: false

fliplr: 0.5
flipud: 0
transpose: 0
mosaic: 1
close_mosaic: 0
focus: 0
degrees: 0
translate: 0.1
scale: 0.5
shear: 0
hsv_h: 0.015
hsv_s: 0.7
hsv_v: 0.4
