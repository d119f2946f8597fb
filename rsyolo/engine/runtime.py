"""Running a network on batches of tiles."""

import copy
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from ultralytics.utils import LOGGER

from rsyolo.engine.checkpoint import Card
from rsyolo.engine.hardware import autocast, is_out_of_memory
from rsyolo.engine.options import SearchOptions
from rsyolo.engine.stock import StockNetwork
from rsyolo.errors import UserError
from rsyolo.nn.deployed import fused
from rsyolo.nn.onednn import has_onednn, pack
from rsyolo.scene import Search, as_input

CONF = 0.25
# For NMS. The horizontal hulls of slanting neighbours overlap far more than their oriented boxes do.
IOU = {True: 0.3, False: 0.6}
_BATCH, _CPU_PIXELS = 8, 2 * 1024**2


class Runtime:
    """From 8-bit (batch, height, width, channels) to candidates. A batch that memory cannot hold is halved.

    Attributes:
        fixed_size: The side of its input, if it takes no other.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.fixed_size: int | None = None
        self._search: Search | None = None
        self._most: int | None = None

    def under(self, search: Search) -> Self:
        """The same network, free to leave out what `search` would drop."""
        bound = copy.copy(self)
        bound._search = search
        return bound

    def _input(self, pixels: Tensor) -> Tensor:
        return as_input(pixels, self.device)

    def _run(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        while True:
            size = min(self._most or len(pixels), len(pixels))
            try:
                return joined([self._run(self._input(part)) for part in pixels.split(size)])
            except Exception as error:  # Each library has its own kind.
                if not is_out_of_memory(error):
                    raise
                if size == 1:
                    height, width = pixels.shape[1:3]
                    raise UserError(f"Out of memory on one {width} x {height} px tile. Try a smaller tile=.") from None
            self._most = size // 2
            torch.cuda.empty_cache()
            LOGGER.warning(f"Out of memory at a batch of {size}. Going on with {self._most}.")


def joined(outputs: list[Tensor]) -> Tensor:
    """Batches of candidates as one. Those that have fewer are filled up with candidates of score 0."""
    most = max(output.shape[2] for output in outputs)
    return torch.cat([pad(output, (0, most - output.shape[2])) for output in outputs]) if outputs[1:] else outputs[0]


class TorchRuntime(Runtime):
    """`network` is on `device`, in evaluation mode."""

    def __init__(self, network: nn.Module, device: torch.device, precision: torch.dtype = torch.float32) -> None:
        super().__init__(device)
        self.network, self.precision = network, precision

    @classmethod
    def on_a_copy(cls, network: nn.Module, device: torch.device, precision: torch.dtype = torch.float32) -> Self:
        """With a faster copy of `network`, which may be anywhere and in any mode."""
        network = fused(network).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if has_onednn(device):
            pack(network)
        return cls(network, device, precision)

    def _run(self, images: Tensor) -> Tensor:
        with autocast(self.device, self.precision):
            if isinstance(self.network, StockNetwork) and self._search:
                return self.network(images, self._search.faintest)
            return self.network(images)


def plan_search(runtime: Runtime, card: Card, options: SearchOptions, conf: float, batch: int | None) -> Search:
    """How to detect under `options`. `conf` is the mode's default confidence."""
    framing = card.framing.adjusted(options.imgsz, options.tile, options.overlap, card.multiple)
    if runtime.fixed_size and (framing.size != runtime.fixed_size or options.rect):
        raise UserError(f"This file takes only {runtime.fixed_size} px squares. Export it again with dynamic=True.")
    if options.classes and max(options.classes) >= len(card.names):
        raise UserError(f"classes={options.classes}: this model's classes go from 0 to {len(card.names) - 1}.")
    rect = card.rect and not runtime.fixed_size if options.rect is None else options.rect
    # Under `rect`, a picture's padding would depend on the others in its batch.
    on_a_cpu = 1 if rect else min(max(_CPU_PIXELS // framing.size**2, 1), _BATCH)
    return Search(
        framing,
        card.oriented,
        conf if options.conf is None else options.conf,
        IOU[card.oriented] if options.iou is None else options.iou,
        options.agnostic_nms,
        None if options.classes is None else tuple(options.classes),
        batch or (_BATCH if runtime.device.type == "cuda" else on_a_cpu),
        card.multiple if rect else None,
        options.gsd,
        tuple(dict.fromkeys(options.zooms)),
        options.augment,
        read_ahead=runtime.device.type != "cpu",
    )
