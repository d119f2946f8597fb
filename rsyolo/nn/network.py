"""The contract that every detector keeps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from rsyolo.assign import Targets
from rsyolo.nn.spec import ModelSpec

Losses = dict[str, Callable[..., Tensor]]
Part = TypeVar("Part")


def require(given: dict[str, Part], key: str, *names: str) -> list[Part]:
    """The entries `names` of what the YAML has under `key`."""
    if missing := [name for name in names if not isinstance(given, dict) or name not in given]:
        raise ValueError(f"`{key}` needs an entry called {' and one called '.join(missing)}.")
    return [given[name] for name in names]


@dataclass(frozen=True)
class Lesson:
    """What one batch gave in training.

    Attributes:
        losses: Weighted scalars by name. Their sum is minimised.
        measures: What a trainer may log, such as whether each object was `proposed`.
    """

    losses: dict[str, Tensor] = field(default_factory=dict)
    measures: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class ClassRows:
    """A `layer` whose outputs are, for each anchor, `before` others, one for each class, and `after` others."""

    layer: nn.Module
    before: int = 0
    after: int = 0


class Stage(nn.Module):
    """A layer that has losses of its own, such as a head."""

    oriented = True

    def learn(self, inputs: Any, targets: Targets) -> tuple[Any, Lesson]:
        """What the next layer needs, if there is one, and this layer's losses."""
        raise NotImplementedError

    def prepare(self, sizes: Tensor, seed: int) -> str | None:
        """Adapt, before training, to the (N, 2) widths and heights of the objects' hulls. Gives a line to print."""
        return None

    def class_rows(self) -> list[ClassRows]:
        """Where it keeps what it knows of each class, so that this can follow the class's name in fine-tuning."""
        return []


def gather(source: int | list[int], outputs: list[Any]) -> Any:
    """A layer's input. `outputs` starts with the image, and several sources give one flat list."""
    if isinstance(source, int):
        return outputs[source if source < 0 else source + 1]
    picked = [gather(one, outputs) for one in source]
    return [item for output in picked for item in (output if isinstance(output, list) else [output])]


class Network(nn.Module):
    """The rows of a model YAML, run in order. Images are (batch, channels, height, width) in [0, 1].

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


def candidates(boxes: Tensor, scores: Tensor, oriented: bool = True) -> Tensor:
    """(batch, N, 5) boxes and (batch, N, classes) scores in the layout that `Network.forward` gives."""
    return torch.cat([boxes[..., :4], scores, *([boxes[..., 4:]] if oriented else [])], -1).transpose(1, 2)
