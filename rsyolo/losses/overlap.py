"""Losses on the overlap of boxes."""

from dataclasses import dataclass

from torch import Tensor
from torchvision.ops import complete_box_iou_loss, generalized_box_iou_loss

from rsyolo.boxes import paired_iou, to_hulls


@dataclass(frozen=True)
class IoU:
    """1 - the exact IoU of oriented boxes. Boxes that do not touch get no gradient, so pair it with KLD."""

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        return 1 - paired_iou(target, predicted)


@dataclass(frozen=True)
class CIoU:
    """1 - IoU, plus terms for the distance between the centres and for the aspect ratio."""

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        return complete_box_iou_loss(to_hulls(predicted), to_hulls(target))


@dataclass(frozen=True)
class GIoU:
    """1 - IoU, plus the share of the box around both that neither covers."""

    def __call__(self, predicted: Tensor, target: Tensor, reference: Tensor) -> Tensor:
        return generalized_box_iou_loss(to_hulls(predicted), to_hulls(target))
