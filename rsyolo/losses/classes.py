"""Classification losses."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torchvision.ops import sigmoid_focal_loss


@dataclass(frozen=True)
class Focal:
    """Binary cross-entropy that fades for what is already classified well."""

    alpha: float = 0.25
    gamma: float = 2.0

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        """(N, classes) logits and 0/1 targets give (N,) losses."""
        return sigmoid_focal_loss(logits, targets, self.alpha, self.gamma).sum(-1)


@dataclass(frozen=True)
class BCE:
    """Plain binary cross-entropy, for each class on its own."""

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(-1)


@dataclass(frozen=True)
class CrossEntropy:
    """Over a softmax whose last class is background."""

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(logits, targets, reduction="none")


@dataclass(frozen=True)
class QFL:
    """Quality focal loss: Focal's form for targets anywhere from 0 to 1."""

    beta: float = 2.0

    def __call__(self, logits: Tensor, targets: Tensor) -> Tensor:
        entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return (entropy * (targets - logits.sigmoid()).abs() ** self.beta).sum(-1)
