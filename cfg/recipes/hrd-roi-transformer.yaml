# The HRD-RoI Transformer paper's schedule:
#   yolo train model=rs-hrd-roitrans-obb.yaml data=dota.yaml cfg=hrd-roi-transformer.yaml
epochs: 12
patience: 0
batch: 2
nbs: 2 # one step for every batch

# The paper's 1,024 px tiles that overlap by 200 are those of dota.yaml. It leaves DIOR-R's pictures whole.
zooms: [1]

optimizer: SGD
lr0: 0.005
momentum: 0.9
weight_decay: 0.0001
decay_all: true
backbone_lr: 1.0
clip: 35
ema: false
amp: false

warmup_steps: 500
warmup_ratio: 0.3333333333
lr_steps: [8, 11]

freeze_stages: 1
freeze_norm: true

# Flips horizontally, vertically or both ways at 0.25 each: two fair, independent flips.
fliplr: 0.5
flipud: 0.5
transpose: 0
mosaic: 0
focus: 0
degrees: 0
translate: 0.1 # random crops: each window is cut at a random offset
scale: 0
shear: 0
hsv_h: 0
hsv_s: 0
hsv_v: 0
