"""Stock's `Detect` and `OBB` heads with stock's own losses, as rows of our models."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from ultralytics.nn import modules
from ultralytics.utils import DEFAULT_CFG_DICT
from ultralytics.utils.loss import v8DetectionLoss, v8OBBLoss

from rsyolo.assign import IGNORED, AnchorGrid, Assignment, Targets
from rsyolo.nn.network import ClassRows, Lesson, Stage
from rsyolo.nn.registry import register

STOCK_GAINS = ("box", "cls", "dfl", "angle")


class _StockHead(Stage):
    """Mixed in before a stock head, whose layers then keep their names, so that stock's weights load."""

    bias_init: Any
    cv3: Any
    forward_head: Any
    one2many: Any
    _criterion: type

    def _finish(self, strides: list[int], gains: dict[str, float]) -> None:
        self.stride = torch.tensor(strides, dtype=torch.float32)
        self._strides, self._gains = strides, {name: DEFAULT_CFG_DICT[name] for name in STOCK_GAINS} | gains
        self.bias_init()

    def class_rows(self) -> list[ClassRows]:
        return [ClassRows(branch[-1]) for branch in self.cv3]

    def _raw(self, maps: list[Tensor]) -> dict[str, Any]:
        raw = self.forward_head(maps, **self.one2many)
        return {key: value if key == "feats" else value.float() for key, value in raw.items()}

    def _grid(self, maps: list[Tensor]) -> AnchorGrid:
        return AnchorGrid.over(maps, self._strides, maps[0].new_tensor([[1, 1, 0]]))

    def forward(self, maps: list[Tensor]) -> Tensor:
        # Stock's own decoding keeps its points on the module, which export does not allow.
        raw, points = self._raw(maps), self._grid(maps).boxes.T[None]
        head: Any = self
        with torch.autocast(points.device.type, enabled=False):
            boxes = head.decode_bboxes(head.dfl(raw["boxes"]), points[:, :2] / points[:, 2:3], raw.get("angle"))
        return torch.cat(
            [boxes * points[:, 2:3], raw["scores"].sigmoid(), *([raw["angle"]] if self.oriented else [])], 1
        )

    def learn(self, inputs: list[Tensor], targets: Targets) -> tuple[None, Lesson]:
        raw, grid = self._raw(inputs), self._grid(inputs)
        targets = targets if self.oriented else targets.as_hulls()
        objects, none = targets.objects(), targets.classes[:0]
        # Stock's loss knows no regions to ignore, but a score that is already 0 costs nothing and learns nothing.
        labels = Assignment(none, none, none).ignoring(grid, targets.regions()).labels(raw["scores"][:, 0])
        rows, inside = grid.inside(objects.boxes, margin=1)
        labels.view(-1)[grid.in_batch(objects.images[rows], inside)] = 0
        raw["scores"] = raw["scores"].masked_fill((labels == IGNORED)[:, None], -30)

        height, width = (side * self._strides[0] for side in grid.sizes[0])
        boxes = objects.boxes / objects.boxes.new_tensor([width, height, width, height, 1])
        batch = {"batch_idx": objects.images, "cls": objects.classes, "bboxes": boxes[:, : 4 + self.oriented]}
        owner = SimpleNamespace(parameters=self.parameters, args=SimpleNamespace(**self._gains), model=[self])
        raw["feats"] = [level.float() for level in inputs]
        with torch.autocast(boxes.device.type, enabled=False):
            values, names = self._criterion(owner).loss(raw, batch)
        return None, Lesson(
            {name.removesuffix("_loss"): v / len(labels) for name, v in zip(names, values, strict=True)}
        )


@register
class Detect(_StockHead, modules.Detect):
    oriented, _criterion = False, v8DetectionLoss

    def __init__(
        self, channels: list[int], strides: list[int], nc: int, gains: dict[str, float], classes: int = 0
    ) -> None:
        modules.Detect.__init__(self, nc, ch=channels)
        self._finish(strides, gains)


@register
class OBB(_StockHead, modules.OBB):
    _criterion = v8OBBLoss

    def __init__(
        self, channels: list[int], strides: list[int], nc: int, gains: dict[str, float], classes: int = 0, ne: int = 1
    ) -> None:
        modules.OBB.__init__(self, nc, ne, ch=channels)
        self._finish(strides, gains)
