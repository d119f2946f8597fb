"""The contract that every detector keeps."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from rsyolo.assign import Targets
from rsyolo.nn.spec import ModelSpec


@dataclass(frozen=True)
class Lesson:
    """What one batch gave in training.

    Attributes:
        losses: Weighted scalars by name. Their sum is minimised.
        measures: Scalars that are only logged.
    """

    losses: dict[str, Tensor] = field(default_factory=dict)
    measures: dict[str, Tensor] = field(default_factory=dict)


class Stage(nn.Module):
    """A layer that has losses of its own, such as a head."""

    oriented = True

    def learn(self, inputs: Any, targets: Targets) -> tuple[Any, Lesson]:
        """What the next layer needs, if there is one, and this layer's losses."""
        raise NotImplementedError


def gather(source: int | list[int], outputs: list[Any]) -> Any:
    """A layer's input. `outputs` starts with the image, and several sources give one flat list."""
    if isinstance(source, int):
        return outputs[source if source < 0 else source + 1]
    picked = [gather(one, outputs) for one in source]
    return [item for output in picked for item in (output if isinstance(output, list) else [output])]


class Network(nn.Module):
    """The rows of a model YAML, run in order. Images are (batch, 3, height, width) RGB in [0, 1].

    Attributes:
        model: One module per row.
        multiple: The height and width of an image must be multiples of this.
    """

    def __init__(self, spec: ModelSpec, layers: list[nn.Module], multiple: int) -> None:
        super().__init__()
        self.spec, self.multiple = spec, multiple
        self.model = nn.ModuleList(layers)
        self.sources = [row[0] for row in spec.backbone + spec.head]
        self.oriented = bool(layers[-1].oriented)

    def forward(self, images: Tensor, targets: Targets | None = None) -> Any:
        """With `targets`, a `Lesson`. Without, decoded candidates as (batch, 4 + classes + 1, candidates).

        The rows of a candidate are `cx, cy, w, h` in pixels, a score for each class, and the angle.
        """
        lesson = Lesson()
        outputs: list[Any] = [images]
        for layer, source in zip(self.model, self.sources, strict=True):
            inputs = gather(source, outputs)
            if targets is not None and isinstance(layer, Stage):
                output, learnt = layer.learn(inputs, targets)
                lesson = Lesson(lesson.losses | learnt.losses, lesson.measures | learnt.measures)
            else:
                output = layer(inputs)
            outputs.append(output)
        return outputs[-1] if targets is None else lesson


def candidates(boxes: Tensor, scores: Tensor) -> Tensor:
    """(batch, N, 5) boxes and (batch, N, classes) scores in the layout that `Network.forward` gives."""
    return torch.cat([boxes[..., :4], scores, boxes[..., 4:]], -1).transpose(1, 2)
