"""Running a network, whether PyTorch or ONNX Runtime holds it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rsyolo.catalog import MARKER
from rsyolo.engine.checkpoint import Card, check_format
from rsyolo.engine.hardware import autocast
from rsyolo.engine.options import SearchOptions
from rsyolo.errors import UserError
from rsyolo.scene import Search, as_input

CARD_KEY = "rsyolo_card"
# For NMS. The horizontal hulls of slanting neighbours overlap far more than their oriented boxes do.
_IOU = {True: 0.3, False: 0.6}


@dataclass(frozen=True)
class TorchRuntime:
    """From 8-bit (batch, height, width, channels) to candidates. `network` is on `device`, in evaluation mode."""

    network: nn.Module
    device: torch.device
    precision: torch.dtype = torch.float32
    fixed_size = None

    def __call__(self, pixels: Tensor) -> Tensor:
        with torch.no_grad(), autocast(self.device, self.precision):
            return self.network(as_input(pixels, self.device))


def _session(path: Path, device: torch.device) -> Any:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.log_severity_level = 3
    # Its threads would spin while ours suppress and merge.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    cuda = ("CUDAExecutionProvider", {"device_id": device.index or 0})
    try:
        session = onnxruntime.InferenceSession(
            path, settings, [cuda if device.type == "cuda" else "CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UserError(f"{path}: ONNX Runtime cannot load it: {error}") from error
    if device.type != "cpu" and cuda[0] not in session.get_providers():
        raise UserError(f"{path}: this ONNX Runtime cannot run on {device}. Try device=cpu.")
    return session


class OnnxRuntime:
    """The same, for a file that we exported.

    Attributes:
        fixed_size: The side of its input, unless it was exported with `dynamic=True`.
    """

    def __init__(self, path: Path, device: torch.device) -> None:
        self.device, self._session = device, _session(path, device)
        metadata = self._session.get_modelmeta().custom_metadata_map
        check_format(int(metadata[MARKER]), path)
        self.card = Card.from_dict(json.loads(metadata[CARD_KEY]))
        batch, _, side, _ = self._session.get_inputs()[0].shape
        self._batch, self.fixed_size = (value if isinstance(value, int) else None for value in (batch, side))

    def __call__(self, pixels: Tensor) -> Tensor:
        outputs = []
        for images in as_input(pixels, torch.device("cpu")).split(self._batch or len(pixels)):
            filled = np.resize(images.numpy(), (self._batch or len(images), *images.shape[1:]))
            outputs.append(torch.from_numpy(self._session.run(None, {"images": filled})[0][: len(images)]))
        return torch.cat(outputs)


Runtime = TorchRuntime | OnnxRuntime


def plan_search(runtime: Runtime, card: Card, options: SearchOptions, conf: float, batch: int | None) -> Search:
    """How to detect under `options`. `conf` is the mode's default confidence."""
    framing = card.framing.adjusted(options.imgsz, options.tile, options.overlap, card.multiple)
    if runtime.fixed_size and (framing.size != runtime.fixed_size or options.rect):
        raise UserError(f"This file takes only {runtime.fixed_size} px squares. Export it again with dynamic=True.")
    if options.classes and max(options.classes) >= len(card.names):
        raise UserError(f"classes={options.classes}: this model's classes go from 0 to {len(card.names) - 1}.")
    return Search(
        framing,
        card.oriented,
        conf if options.conf is None else options.conf,
        _IOU[card.oriented] if options.iou is None else options.iou,
        options.agnostic_nms,
        None if options.classes is None else tuple(options.classes),
        batch or (8 if runtime.device.type == "cuda" else 1),
        card.multiple if (card.rect and not runtime.fixed_size if options.rect is None else options.rect) else None,
        options.gsd,
        tuple(dict.fromkeys(options.zooms)),
        options.augment,
    )
