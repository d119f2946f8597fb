"""Classification losses."""

from dataclasses import dataclass

from torch import Tensor
from torchvision.ops import sigmoid_focal_loss


@dataclass(frozen=True)
class Focal:
    """Binary cross-entropy that fades for what is already classified well."""

    alpha: float = 0.25
    gamma: float = 2.0

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        """(N, classes) logits and 0/1 targets give (N,) losses."""
        return sigmoid_focal_loss(logits, targets, self.alpha, self.gamma).sum(-1)
