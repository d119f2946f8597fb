"""What an assigner takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from rsyolo.assign.anchors import AnchorGrid
from rsyolo.boxes import from_hulls, to_hulls
from rsyolo.boxes.ragged import places

# The label of an anchor or RoI is the row of its object, or one of these.
BACKGROUND, IGNORED = -1, -2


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

    def as_hulls(self) -> "Targets":
        """With each box replaced by its horizontal hull, at angle 0."""
        return replace(self, boxes=from_hulls(to_hulls(self.boxes)))

    def padded(self, batch: int) -> tuple[Tensor, Tensor]:
        """The boxes as (batch, most in an image, 5), and a mask of the slots that hold one."""
        slots = places(self.images)
        boxes = self.boxes.new_ones(batch, int(slots.max()) + 1 if len(self) else 0, 5)
        filled = torch.zeros_like(boxes[..., 0], dtype=torch.bool)
        boxes[self.images, slots], filled[self.images, slots] = self.boxes, True
        return boxes, filled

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

    def ignoring(self, grid: AnchorGrid, regions: Targets) -> "Assignment":
        """With the anchors in `regions` ignored too."""
        # Half a stride of margin reaches the nearest anchor even from a sliver that holds no centre.
        rows, covered = grid.inside(regions.boxes, margin=0.5)
        return replace(self, ignored=torch.cat([self.ignored, grid.in_batch(regions.images[rows], covered)]))

    def labels(self, like: Tensor) -> Tensor:
        """The label of every anchor, in the (batch, anchors) shape of `like`."""
        labels = torch.full((like.numel(),), BACKGROUND, device=like.device)
        labels[self.ignored] = IGNORED
        labels[self.anchors] = self.objects
        return labels.view(like.shape)


Assigner = Callable[[AnchorGrid, Targets], Assignment]
