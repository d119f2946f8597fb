"""What a detector found."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rsyolo.boxes import rotated_nms, to_corners
from rsyolo.labels import Annotation


@dataclass(frozen=True)
class Detections:
    """(N, 5) `boxes` in pixels, with (N,) `scores` and `classes`."""

    boxes: Tensor
    scores: Tensor
    classes: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(*(torch.cat([getattr(part, name) for part in parts]) for name in ("boxes", "scores", "classes")))

    @classmethod
    def none(cls) -> "Detections":
        return cls(torch.zeros(0, 5, dtype=torch.float64), torch.zeros(0), torch.zeros(0, dtype=torch.long))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Tensor | slice) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.classes[rows])

    def cpu(self) -> "Detections":
        return Detections(self.boxes.cpu(), self.scores.cpu(), self.classes.cpu())

    def suppressed(self, iou: float, agnostic: bool = False) -> "Detections":
        """Those that NMS keeps, best first."""
        return self[rotated_nms(self.boxes, self.scores, iou, None if agnostic else self.classes)]

    def annotation(self) -> Annotation:
        own = self.cpu()
        return Annotation.of(to_corners(own.boxes.double()).numpy(), own.classes.numpy(), scores=own.scores.numpy())
