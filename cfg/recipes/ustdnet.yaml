# The USTDNet paper's schedule. Its batch, momentum, decay, warm-up and flip are not stated, so they are the usual:
#   yolo train model=rs-ustdnet-l.yaml data=dior.yaml cfg=ustdnet.yaml
epochs: 16
patience: 0
batch: 2
nbs: 2 # one step for every batch
imgsz: 800

optimizer: SGD
lr0: 0.001
momentum: 0.9
weight_decay: 0.0001
decay_all: true
backbone_lr: 1.0
clip: 35
ema: false
amp: false

warmup_steps: 500
warmup_ratio: 0.3333333333
lr_steps: [12, 15]

freeze_stages: 1
freeze_norm: false # FMM has new layers, with no statistics to keep

fliplr: 0.5
flipud: 0
transpose: 0
mosaic: 0
focus: 0
degrees: 0
translate: 0
scale: 0
shear: 0
hsv_h: 0
hsv_s: 0
hsv_v: 0
