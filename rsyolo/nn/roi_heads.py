"""The two heads of the RoI Transformer. Each takes a pyramid followed by RoIs."""

from typing import Any

import torch
from torch import Tensor, nn

from rsyolo.assign import MaxIoU, Targets, sample
from rsyolo.boxes import canonical, decode, from_phases
from rsyolo.nn.blocks import common_width
from rsyolo.nn.network import ClassRows, Lesson, Losses, Stage, candidates, require
from rsyolo.nn.registry import register
from rsyolo.nn.roi_align import roi_align
from rsyolo.nn.rpn import RoIs
from rsyolo.nn.suppress import box_nms

_BINS = 7
_COARSEST = 32  # the last stride that is pooled from
_POSITIVE_SHARE = 0.25
_FIRST_DEVIATIONS = {"offset": [0.1, 0.1, 0.2, 0.2, 1], "phases": [0.1, 0.1, 0.2, 1, 1, 1, 1]}


class _RoIHead(Stage):
    """Pools each RoI, and gives one box for all classes and, if it classifies, a logit for each class and none."""

    deviations: Tensor
    assigner: MaxIoU
    samples: int
    losses: Losses

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        classes: int,
        hidden: list[int],
        per_bin: int,
        deviations: list[float],
    ) -> None:
        super().__init__()
        self.strides = [stride for stride in strides if stride <= _COARSEST]
        self.classes, width = classes, common_width(channels)
        self.spread = nn.Conv2d(width, per_bin * _BINS**2, 1) if per_bin else None
        sizes = [(per_bin or width) * _BINS**2, *hidden]
        self.hidden = nn.Sequential(
            *(m for n, size in enumerate(hidden) for m in (nn.Linear(sizes[n], size), nn.ReLU()))
        )
        self.output = nn.Linear(sizes[-1], len(deviations) + (classes and classes + 1))
        with torch.no_grad():
            self.output.weight.normal_(std=0.001)
            self.output.bias.zero_()
            # Most RoIs are background. An even start would also flood an early validation with boxes.
            self.output.bias[len(deviations) : -1] = -5
        self.register_buffer("deviations", torch.tensor(deviations), persistent=False)

    def class_rows(self) -> list[ClassRows]:
        return [ClassRows(self.output, len(self.deviations), after=1)] if self.classes else []

    def _predict(self, maps: list[Tensor], rois: Tensor) -> tuple[Tensor, Tensor]:
        """The (batch, N, 5) boxes and (batch, N, classes + 1) logits of (batch, N, 5) `rois`."""
        maps = [level if self.spread is None else self.spread(level) for level in maps[: len(self.strides)]]
        pooled = roi_align(maps, self.strides, rois, _BINS, position_sensitive=self.spread is not None)
        output = self.output(self.hidden(pooled.flatten(2))).float()
        count = len(self.deviations)
        offsets = output[..., :count] * self.deviations
        return decode(offsets if count == 5 else from_phases(offsets), rois), output[..., count:]

    def _teach(self, inputs: list[Any], targets: Targets, matched: Targets) -> tuple[RoIs, dict[str, Tensor]]:
        """The boxes that a sample of the RoIs become, and their losses. RoIs are compared with `matched`."""
        *maps, rois = inputs
        # The objects themselves join in, so that there are positives before the stage before has learnt anything.
        own, present = matched.objects().padded(len(rois.boxes))
        boxes, filled = torch.cat([rois.boxes, own], 1), torch.cat([rois.filled, present], 1)
        labels = self.assigner.label(boxes, filled, matched)
        chosen = sample(labels, self.samples, _POSITIVE_SHARE)
        boxes, labels = boxes.take_along_dim(chosen.slots[..., None], 1), labels.gather(1, chosen.slots)
        predicted, logits = self._predict(maps, boxes)

        objects, positive, count = targets.objects(), labels >= 0, chosen.filled.sum().clamp_min(1)
        positive &= chosen.filled
        classes = torch.full_like(labels, self.classes).masked_scatter_(positive, objects.classes[labels[positive]])
        values = {}
        for name, loss in self.losses.items():
            if name.endswith("cls"):
                wanted = nn.functional.one_hot(classes[chosen.filled], self.classes + 1).float()
                values[name] = loss(logits[chosen.filled], wanted).sum() / count
            else:
                # As if the positives' share were full. Over the sample, this loss would rise as proposals improve.
                each = loss(predicted[positive], objects.boxes[labels[positive]], boxes[positive])
                values[name] = each.sum() * _POSITIVE_SHARE / max(len(each), 1)
        return RoIs(canonical(predicted.detach()), chosen.filled), values


@register
class RoILearner(_RoIHead):
    """Turns horizontal RoIs into rotated ones. Its losses begin with `roi_`, and its assigner is `roi`.

    It classifies only if there is a loss `roi_cls`, and only to shape its features.

    Args:
        hidden: The widths of its hidden layers.
        samples: RoIs taught in each image, at most a quarter of them positive.
        per_bin: If not 0, pool position-sensitively, with this many channels for each bin.
        nms: If given, the IoU at which rotated RoIs suppress each other before the next head.
        angle: "offset" is one output, with a seam at 45°. "phases" has none (see `from_phases`).
    """

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        nc: int,
        assigner: dict[str, MaxIoU],
        losses: Losses,
        hidden: tuple[int, ...] = (1024, 1024),
        samples: int = 512,
        per_bin: int = 0,
        nms: float | None = None,
        angle: str = "offset",
    ) -> None:
        require(losses, "losses", "roi_box")
        if angle not in _FIRST_DEVIATIONS:
            raise ValueError('angle must be "offset" or "phases".')
        super().__init__(channels, strides, nc * ("roi_cls" in losses), list(hidden), per_bin, _FIRST_DEVIATIONS[angle])
        (self.assigner,), self.samples, self.nms = require(assigner, "assigner", "roi"), samples, nms
        self.losses = {name: loss for name, loss in losses.items() if name.startswith("roi_")}

    def forward(self, inputs: list[Any]) -> RoIs:
        *maps, rois = inputs
        boxes = canonical(self._predict(maps, rois.boxes)[0])
        return RoIs(boxes, rois.filled if self.nms is None else box_nms(boxes, rois.filled, self.nms))

    def learn(self, inputs: list[Any], targets: Targets) -> tuple[RoIs, Lesson]:
        rois, losses = self._teach(inputs, targets, targets.as_hulls())
        return rois, Lesson(losses)


@register
class RotatedHead(_RoIHead):
    """Classifies rotated RoIs and refines them. Its assigner is `head`, and its losses those with no stage's prefix.

    Its arguments are as for `RoILearner`.
    """

    def __init__(
        self,
        channels: list[int],
        strides: list[int],
        nc: int,
        assigner: dict[str, MaxIoU],
        losses: Losses,
        hidden: tuple[int, ...] = (1024, 1024),
        samples: int = 512,
        per_bin: int = 0,
    ) -> None:
        require(losses, "losses", "cls", "box")
        super().__init__(channels, strides, nc, list(hidden), per_bin, [0.05, 0.05, 0.1, 0.1, 0.5])
        (self.assigner,), self.samples = require(assigner, "assigner", "head"), samples
        self.losses = {name: loss for name, loss in losses.items() if not name.startswith(("rpn_", "roi_"))}

    def forward(self, inputs: list[Any]) -> Tensor:
        *maps, rois = inputs
        boxes, logits = self._predict(maps, rois.boxes)
        filled = rois.filled[..., None]
        # An empty slot gives one fixed box, whatever was left in it.
        return candidates(torch.where(filled, boxes, 1), logits.softmax(-1)[..., :-1] * filled)

    def learn(self, inputs: list[Any], targets: Targets) -> tuple[None, Lesson]:
        return None, Lesson(self._teach(inputs, targets, targets)[1])
