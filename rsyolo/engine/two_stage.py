"""The trainer of detectors that propose regions and then classify them."""

from collections import defaultdict

import torch
from torch import Tensor
from ultralytics.utils import LOGGER

from rsyolo.engine.trainer import Trainer
from rsyolo.metrics import Scores
from rsyolo.nn import RPN

_POOR_RECALL = 0.8


class TwoStageTrainer(Trainer):
    """The one-stage loop, which also follows each stage and the proposals that the later ones depend on.

    `proposal_recall` is the share of an epoch's objects whose hull had a proposal at IoU 0.5.
    """

    def _record(self, index: int, losses: dict[str, Tensor], measures: dict[str, Tensor]) -> None:
        super()._record(index, losses, measures)
        if index == 0:
            self._proposed, self._objects = torch.zeros((), device=self.device), 0
        self._proposed += measures["proposed"].sum()
        self._objects += len(measures["proposed"])
        self.tloss["proposal_recall"] = self._proposed / max(self._objects, 1)

    def _status(self) -> str:
        """Each stage's total. results.csv has every loss."""
        stages: dict[str, float] = defaultdict(float)
        for name, value in self.tloss.items():
            if name.endswith("_loss"):
                stages[name[:3] if name.startswith(("rpn_", "roi_")) else "head"] += float(value)
        totals = "  ".join(f"{stage} {total:.3f}" for stage, total in stages.items())
        return f"{totals}  proposal recall {self.tloss['proposal_recall']:.3f}"

    def _finish(self) -> Scores:
        if (recall := float(self.tloss.get("proposal_recall", 1))) < _POOR_RECALL:
            proposer, size = next(layer for layer in self.model.model if isinstance(layer, RPN)), self.card.framing.size
            LOGGER.warning(
                f"Only {recall:.0%} of the training objects were proposed, and what is not proposed is not found. "
                f"Train for longer. For very small objects, lower the RPN's anchor size in the model YAML; for "
                f"crowds, lower its `spacing`, which now allows {proposer.capacity(size, size):,} proposals a tile."
            )
        return super()._finish()
