"""The optimiser, and its rate at each step."""

import math
from collections import defaultdict

import torch
from torch import nn

from rsyolo.engine.muon import Muon, mixes_channels
from rsyolo.engine.options import TrainOptions
from rsyolo.nn import Network, Timm
from rsyolo.nn.blocks import OutputLayer

# Rate and weight decay, where none is given.
_USUAL = {"sgd": (0.01, 5e-4), "adam": (1e-3, 0.0), "adamw": (1e-3, 0.05), "muon": (0.01, 0.05)}
# Under Muon, a timm backbone stays with AdamW, at AdamW's usual share of the rate. Its filters are so wide that on a
# CPU, orthogonalising them would take longer than the rest of the step.
_TIMM_SHARE = 0.1
# With no warm-up given, it ends after this many steps or this share of the run, whichever comes first.
_WARMUP_STEPS, _WARMUP_SHARE = 500, 0.06


def rate_factor(options: TrainOptions, step: int, steps_per_epoch: int, progress: float) -> float:
    """The multiple of `lr0` for optimiser step `step`, counted from 0, when the share `progress` of the run is done."""
    if options.lr_steps is not None:
        # The tolerance keeps rounding from putting a drop one step late.
        factor = 0.1 ** sum(progress * options.epochs + 1e-9 >= epoch for epoch in options.lr_steps)
    else:
        left = (1 + math.cos(math.pi * progress)) / 2 if options.cos_lr else 1 - progress
        factor = options.lrf + (1 - options.lrf) * left
    if options.warmup_steps is None and options.warmup_epochs is None:
        warm = max(step / _WARMUP_STEPS, progress / _WARMUP_SHARE)
    else:
        steps = options.warmup_steps if options.warmup_epochs is None else options.warmup_epochs * steps_per_epoch
        warm = step / steps if steps else 1
    return factor * (options.warmup_ratio + (1 - options.warmup_ratio) * min(warm, 1))


def build_optimizer(network: Network, options: TrainOptions, in_bf16: bool = False) -> torch.optim.Optimizer:
    """Each group holds its full rate as `initial_lr`. The first is that of the head's weights."""
    name = "adamw" if options.optimizer == "auto" else options.optimizer
    rate = options.lr0 or _USUAL[name][0]
    decay = _USUAL[name][1] if options.weight_decay is None else options.weight_decay
    rows = len(network.spec.backbone)
    outputs = {layer.weight for layer in network.modules() if isinstance(layer, OutputLayer)}
    outputs |= {weight for key, weight in network.named_parameters() if {"output", "outputs"} & set(key.split("."))}
    of_timm = {weight for layer in network.model if isinstance(layer, Timm) for weight in layer.parameters()}
    groups = []
    for layers, share in ((network.model[rows:], 1), (network.model[:rows], options.backbone_lr)):
        kinds: dict[tuple[bool, bool, float], list[nn.Parameter]] = defaultdict(list)
        for weight in (weight for weight in layers.parameters() if weight.requires_grad):
            spared = name == "muon" and weight in of_timm
            orthogonal = name == "muon" and not spared and mixes_channels(weight) and weight not in outputs
            lr = rate * (1 if share is None else share) * (_TIMM_SHARE if spared else 1)
            kinds[weight.ndim > 1 or options.decay_all, orthogonal, lr].append(weight)
        for (decayed, orthogonal, lr), weights in sorted(kinds.items(), reverse=True):
            own = {"lr": lr, "initial_lr": lr, "weight_decay": decay * decayed, "orthogonal": orthogonal}
            groups.append({"params": weights, **own})
    if name == "sgd":
        return torch.optim.SGD(groups, momentum=options.momentum)
    if name == "muon":  # not fused, or a GradScaler would leave the scaling to it
        muon = Muon(groups, betas=(options.momentum, 0.999), foreach=True)
        muon.in_bf16 = in_bf16
        return muon
    kind = torch.optim.AdamW if name == "adamw" else torch.optim.Adam
    return kind(groups, betas=(options.momentum, 0.999), fused=True)
