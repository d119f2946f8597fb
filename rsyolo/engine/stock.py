"""Stock Ultralytics weights, made to keep our contract."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.tasks import guess_model_task, torch_safe_load
from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

from rsyolo.boxes import into_frame
from rsyolo.boxes.ragged import places
from rsyolo.engine.checkpoint import Card
from rsyolo.errors import UserError
from rsyolo.imagery import Framing, Radiometry
from rsyolo.nn.network import gather

_HEADS = ("Detect", "OBB", "OBB26")
_PATCH = 5  # the cells that two 3x3 convolutions see


def _at_cells(branches: list[nn.Module], level: Tensor, cells: Tensor) -> list[Tensor]:
    """Each branch's (N, outputs) at N `cells` of image, row and column. A few are computed from patches alone."""
    image, row, column = cells.unbind(1)
    batch, _, height, width = level.shape
    if min(height, width) >= _PATCH and 0 < len(cells) * _PATCH**2 < batch * height * width * 0.8:
        # A patch stops at the map's edge, so that the convolutions pad it just where they would pad the map.
        top, left = ((at - _PATCH // 2).clamp(0, size - _PATCH) for at, size in ((row, height), (column, width)))
        level = level.unfold(2, _PATCH, 1).unfold(3, _PATCH, 1)[image, :, top, left]
        level = level.contiguous(memory_format=torch.channels_last)
        image, row, column = torch.arange(len(cells), device=cells.device), row - top, column - left
    return [branch(level)[image, :, row, column].float() for branch in branches]


class StockNetwork(nn.Module):
    """A stock `obb` or `detect` model that gives decoded candidates, in fp32, from its dense head if it has two.

    Attributes:
        model: Stock's layers, but for its head.
    """

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.model, self.head, self.saved = stock.model[:-1], stock.model[-1], set(stock.save)
        self.model.append(nn.Identity())  # the maps that the head reads pass through here, as in our networks
        self.sources = [layer.f for layer in stock.model]
        # Weights that were saved fused have lost their dense head.
        self.prefix = "" if self.head.cv2 is not None else "one2one_"

    def stock_weights(self) -> dict[str, Tensor]:
        """Under the names that stock gives them."""
        return self.model.state_dict(prefix="model.") | self.head.state_dict(prefix=f"model.{len(self.model) - 1}.")

    def _candidates(self, level: Tensor, number: int, conf: float) -> tuple[Tensor, Tensor]:
        """The images and the (N, rows) candidates of one level's cells that score above `conf`."""
        head, oriented = self.head, hasattr(self.head, "cv4")
        classify, *branches = (getattr(head, f"{self.prefix}cv{n}")[number] for n in (3, 2, 4)[: 2 + oriented])
        scores = classify(level).float().sigmoid().permute(0, 2, 3, 1)
        cells = (scores.amax(-1) > conf).nonzero()
        if not len(cells):
            return cells[:, 0], scores.new_zeros(0, 4 + head.nc + oriented)
        sides, *angles = _at_cells(branches, level, cells)
        if type(head).__name__ == "OBB":
            angles = [(angles[0].sigmoid() - 0.25) * math.pi]
        if head.reg_max > 1:
            sides = (sides.unflatten(1, (4, -1)).softmax(-1) * torch.arange(head.reg_max, device=sides.device)).sum(-1)
        shift = (sides[:, 2:] - sides[:, :2]) / 2
        if oriented:
            shift = torch.stack(into_frame(shift[:, 0], shift[:, 1], -angles[0][:, 0]), 1)
        boxes = torch.cat([cells[:, [2, 1]] + 0.5 + shift, sides[:, :2] + sides[:, 2:]], 1) * head.stride[number]
        return cells[:, 0], torch.cat([boxes, scores[cells.unbind(1)], *angles], 1)

    def forward(self, images: Tensor, conf: float = -1) -> Tensor:
        """The candidates above `conf`. Boxes would be a quarter of the work, so they are computed only for those."""
        outputs: list[Any] = [images]
        for number, (layer, source) in enumerate(zip(self.model, self.sources, strict=True)):
            outputs.append(layer(gather(source, outputs)))
            if number - 1 not in self.saved:
                outputs[-2] = None
        levels = (self._candidates(level, number, conf) for number, level in enumerate(outputs[-1]))
        owners, rows = map(torch.cat, zip(*levels, strict=True))
        slots = places(owners)
        candidates = rows.new_zeros(len(images), int(slots.max()) + 1 if len(slots) else 1, rows.shape[1])
        return candidates.index_put_((owners, slots), rows).mT


def load_stock(path: Path) -> tuple[StockNetwork, Card]:
    """Read without running any code from the file. The name of one of Ultralytics' own weights downloads them."""
    if not path.exists() and str(path) not in GITHUB_ASSETS_NAMES:  # stock would send any name to GitHub
        raise UserError(f"{path}: no such file.")
    try:
        content, _ = torch_safe_load(str(path), safe_only=True)
        model = (content.get("ema") or content["model"]).float().eval()
    except (FileNotFoundError, ConnectionError):
        raise UserError(f"{path}: no such file, and it could not be downloaded.") from None
    except (OSError, TypeError, KeyError, AttributeError, RuntimeError, ImportError, ValueError) as error:
        raise UserError(f"{path}: this is neither a whole rsyolo checkpoint nor stock weights.") from error
    task, head = guess_model_task(model), type(model.model[-1]).__name__
    if task not in ("obb", "detect") or head not in _HEADS:
        raise UserError(f"{path} is a stock {task} model with a {head} head. rsyolo runs YOLO obb and detect weights.")
    multiple = max(int(model.stride.max()), 32)
    imgsz = content.get("train_args", {}).get("imgsz", 640)
    size = max(imgsz) if isinstance(imgsz, list) else imgsz
    # Stock records no picture sizes. What is much larger than its input is tiled at native resolution.
    framing = Framing(size, size // 5, resize_up_to=max(min(3 * size, 2048), 1.5 * size)).adjusted(
        None, None, None, multiple
    )
    radiometry = Radiometry(model.yaml.get("channels", 3))
    return StockNetwork(model).eval(), Card(list(model.names.values()), framing, radiometry, task == "obb", multiple)
