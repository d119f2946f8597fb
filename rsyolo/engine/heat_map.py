"""Where in a picture a network's detections come from."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from rsyolo.drawing import overview_scale
from rsyolo.engine.runtime import TorchRuntime
from rsyolo.imagery import Image, as_rgb
from rsyolo.scene import Search, as_input
from rsyolo.scene.tiles import stack_tiles


def _relevance(runtime: TorchRuntime, head: nn.Module, pixels: Tensor, search: Search) -> np.ndarray:
    """For one tile, the maps that the head reads, times the gradient of the confident scores (LayerCAM)."""
    maps: list[Tensor] = []

    def watch(_: nn.Module, arguments: tuple) -> tuple:
        inputs = [item.detach().requires_grad_() if isinstance(item, Tensor) else item for item in arguments[0]]
        maps.extend(item for item in inputs if isinstance(item, Tensor))
        torch.set_grad_enabled(True)  # only the head's graph is kept
        return (inputs,)

    with head.register_forward_pre_hook(watch), torch.no_grad():
        scores = runtime.network(as_input(pixels, runtime.device))[0, 4 : -1 if search.oriented else None]
        scores = (scores if search.classes is None else scores[list(search.classes)]).amax(0)
        # Logits, since a score near 1 has no gradient left.
        evidence = (scores.clamp(1e-30, 1 - 1e-6).logit() * (scores > search.conf)).sum()
        gradients = torch.autograd.grad(evidence, maps, materialize_grads=True)
    heats = [
        (level * gradient.relu()).relu().sum(1, keepdim=True) for level, gradient in zip(maps, gradients, strict=True)
    ]
    enlarged = [interpolate(heat.detach(), pixels.shape[1:3], mode="bicubic") for heat in heats]
    return torch.cat(enlarged).amax((0, 1)).clamp_min(0).cpu().numpy()


def heat_map(runtime: TorchRuntime, image: Image, search: Search) -> np.ndarray:
    """RGB of the image, shrunk if it is very large, coloured from blue to red by each place's share in the scores."""
    network = runtime.network
    head = next(module for module in network.modules() if isinstance(module, nn.ModuleList | nn.Sequential))[-1]
    shrink, scale = overview_scale(image), search.scales(image)[0]
    picture = as_rgb(image.read(scale=shrink))
    heat = np.zeros(picture.shape[:2], np.float32)
    for window in search.framing.tiles(image.shape, scale):
        tile = image.read(window, scale)
        own = _relevance(runtime, head, stack_tiles([tile], search), search)[: tile.shape[0], : tile.shape[1]]
        left, top, right, bottom = (
            round(side * shrink) for side in (window.left, window.top, window.right, window.bottom)
        )
        if (patch := heat[top:bottom, left:right]).size:
            np.maximum(patch, cv2.resize(own, patch.shape[::-1], interpolation=cv2.INTER_AREA), out=patch)
    levels = (np.sqrt((heat - heat.min()) / max(np.ptp(heat), 1e-20)) * 255).astype(np.uint8)
    return cv2.addWeighted(
        picture, 0.55, np.ascontiguousarray(cv2.applyColorMap(levels, cv2.COLORMAP_JET)[..., ::-1]), 0.45, 0
    )
