"""What an assigner takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rsyolo.assign.anchors import AnchorGrid


@dataclass(frozen=True)
class Targets:
    """The objects of a whole batch, as flat rows.

    Attributes:
        boxes: (N, 5) in pixels of the network's input.
        classes: (N,). A negative class marks a region that is taught neither as an object nor as background.
        images: (N,) index in the batch.
    """

    boxes: Tensor
    classes: Tensor
    images: Tensor

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: Tensor) -> "Targets":
        return Targets(self.boxes[rows], self.classes[rows], self.images[rows])

    def to(self, device: torch.device) -> "Targets":
        return Targets(*(part.to(device, non_blocking=True) for part in (self.boxes, self.classes, self.images)))

    def with_boxes(self, boxes: Tensor) -> "Targets":
        return replace(self, boxes=boxes)

    def objects(self) -> "Targets":
        return self[self.classes >= 0]

    def regions(self) -> "Targets":
        return self[self.classes < 0]


@dataclass(frozen=True)
class Assignment:
    """Anchors are numbered through the whole batch. Those that are not listed here are background.

    Attributes:
        anchors: (P,) the positive anchors, each once.
        objects: (P,) the row of the targets that each answers for.
        ignored: (Q,) anchors that are not background. One that is also positive is positive.
    """

    anchors: Tensor
    objects: Tensor
    ignored: Tensor


Assigner = Callable[[AnchorGrid, Targets], Assignment]
