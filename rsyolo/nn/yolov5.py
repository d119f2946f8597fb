"""The original YOLOv5 head: anchors, and a score for objectness."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from rsyolo.assign import IGNORED, AnchorGrid, Assigner, Targets
from rsyolo.assign.autoanchor import Autoanchor, best_possible_recall
from rsyolo.boxes import paired_iou
from rsyolo.nn.blocks import per_anchor
from rsyolo.nn.network import ClassRows, Lesson, Losses, Stage, candidates, require
from rsyolo.nn.registry import register

# YOLOv5's gains are stated for 80 classes at 640 px, on losses that are summed over 64 pictures.
_CLASSES, _SIDE, _PICTURES = 80, 640, 64


@register
class YOLOv5Head(Stage):
    """One 1x1 convolution a level. Its losses are `box`, `obj` and `cls`.

    Args:
        anchors: For each level, the `width, height, width, ...` of its anchors in pixels.
        balance: The weight of each level's objectness.
        autoanchor: False keeps the anchors whatever the dataset. A mapping gives `Autoanchor`'s settings.
    """

    oriented = False
    anchors: Tensor

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        nc: int,
        assigner: Assigner,
        losses: Losses,
        anchors: list[list[float]],
        balance: tuple[float, ...] = (4, 1, 0.4),
        autoanchor: bool | dict[str, Any] = True,
    ) -> None:
        super().__init__()
        if not len(anchors) == len(balance) == len(strides):
            raise ValueError(f"`anchors` and `balance` need one entry for each of its {len(strides)} levels.")
        self.strides, self.nc, self.assigner, self.balance = strides, nc, assigner, balance
        self.box_loss, self.object_loss, self.class_loss = require(losses, "losses", "box", "obj", "cls")
        self.autoanchor = Autoanchor(**autoanchor if isinstance(autoanchor, dict) else {}) if autoanchor else None
        self.register_buffer("anchors", torch.tensor(anchors, dtype=torch.float32).view(len(strides), -1, 2))
        self.outputs = nn.ModuleList(nn.Conv2d(c, self.anchors.shape[1] * (5 + nc), 1) for c in channels)
        for output, stride in zip(self.outputs, strides, strict=True):
            bias = output.get_parameter("bias").detach().view(-1, 5 + nc)
            bias[:, 4] += math.log(8 / (_SIDE / stride) ** 2)  # about eight objects in a picture
            bias[:, 5:] += math.log(0.6 / (nc - 0.99))

    def prepare(self, sizes: Tensor, seed: int) -> str | None:
        if not self.autoanchor:
            return None
        old = self.anchors.flatten(0, 1).cpu()
        new = self.autoanchor(sizes, old, seed)
        before, after = (best_possible_recall(sizes, anchors, self.autoanchor.ratio) for anchors in (old, new))
        if new is old:
            return f"Autoanchor: best possible recall {before:.3f}, so the anchors stay"
        self.anchors.copy_(new.view_as(self.anchors))
        listed = ", ".join(f"{w:.0f}x{h:.0f}" for w, h in new.tolist())
        return f"Autoanchor: best possible recall {before:.3f} before, {after:.3f} after, with anchors {listed}"

    def class_rows(self) -> list[ClassRows]:
        return [ClassRows(output, before=5) for output in self.outputs]

    def _predict(self, maps: list[Tensor]) -> tuple[AnchorGrid, Tensor]:
        shapes = nn.functional.pad(self.anchors / self.anchors.new_tensor(self.strides)[:, None, None], (0, 1))
        values = per_anchor([output(level) for output, level in zip(self.outputs, maps, strict=True)], 5 + self.nc)
        return AnchorGrid.over(maps, self.strides, shapes), values

    @staticmethod
    def _boxes(values: Tensor, anchors: Tensor, strides: Tensor) -> Tensor:
        shift, growth = (2 * values[..., :4].sigmoid()).split(2, -1)
        centres = anchors[:, :2] + (shift - 1) * strides[:, None]
        return torch.cat([centres, anchors[:, 2:4] * growth**2, torch.zeros_like(values[..., :1])], -1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        grid, values = self._predict(maps)
        objectness = values[..., 4:5].sigmoid()
        scores = objectness * values[..., 5:].sigmoid() if self.nc > 1 else objectness
        return candidates(self._boxes(values, grid.boxes, grid.by_level(self.strides)), scores, oriented=False)

    def learn(self, inputs: list[Tensor], targets: Targets) -> tuple[None, Lesson]:
        grid, values = self._predict(inputs)
        targets, chosen = targets.as_hulls(), values.flatten(0, 1)
        objects = targets.objects()
        found = self.assigner(grid, objects).ignoring(grid, targets.regions())
        chosen, local, wanted = chosen[found.anchors], found.anchors % len(grid.boxes), objects.boxes[found.objects]
        predicted = self._boxes(chosen, grid.boxes[local], grid.by_level(self.strides)[local])

        # Each level's loss is a mean over its own positives.
        levels = grid.level_of(local)
        shares = _PICTURES / levels.bincount()[levels]
        box = self.box_loss(predicted, wanted, grid.boxes[local]) * shares
        classes = self.class_loss(chosen[:, 5:], one_hot(objects.classes[found.objects], self.nc).float())

        quality = torch.zeros_like(values[..., 4])
        quality.view(-1)[found.anchors] = paired_iou(predicted.detach(), wanted)
        cells = [self.anchors.shape[1] * (_SIDE / stride) ** 2 for stride in self.strides]
        weights = grid.by_level([weight / count for weight, count in zip(self.balance, cells, strict=True)])
        presence = self.object_loss(values[..., 4:5], quality[..., None]) * weights * (found.labels(quality) != IGNORED)
        losses = {
            "box": box.sum(),
            "obj": presence.sum() * _PICTURES / len(values),
            "cls": (classes * shares).sum() / _CLASSES * (self.nc > 1),
        }
        return None, Lesson(losses)
