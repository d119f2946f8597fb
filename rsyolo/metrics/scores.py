"""The figures of a whole split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from rsyolo.metrics.curve import Curve
from rsyolo.metrics.match import THRESHOLDS, Matches

FIGURES = ("AP50", "AP75", "AP50-95", "AP50_voc07", "AP75_voc07", "precision", "recall", "F1")
_AT_75 = THRESHOLDS.tolist().index(0.75)


@dataclass
class Scores:
    """What `val` returns. `box`, `maps`, `fitness` and `results_dict` are as on stock's metrics.

    Attributes:
        figures: For each class that has objects, the value of each of `FIGURES`.
        curves: For the same classes, at IoU 0.5.
        confidence: Where the mean F1 is best. Precision, recall and F1 are taken there.
    """

    names: dict[int, str]
    pictures: int
    objects: list[int]
    figures: dict[int, dict[str, float]]
    curves: dict[int, Curve]
    confidence: float
    save_dir: Path | None = None

    def mean(self, figure: str) -> float:
        """Over the classes that have objects."""
        return float(np.mean([own[figure] for own in self.figures.values()])) if self.figures else 0.0

    def as_dict(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        classes = {
            name: {**self.figures.get(index, dict.fromkeys(FIGURES)), "objects": self.objects[index]}
            for index, name in self.names.items()
        }
        counts = {"confidence": self.confidence, "pictures": self.pictures, "objects": sum(self.objects)}
        return {figure: self.mean(figure) for figure in FIGURES} | counts | {"classes": classes}

    def table(self, by_class: bool = True) -> str:
        shown = [figure for figure in FIGURES if figure != "AP75_voc07"]
        width = max(len(name) for name in ["class", *self.names.values()])

        def line(name: str, count: object, cells: list[str]) -> str:
            return f"{name:<{width}} {count:>8}" + "".join(f"{cell:>11}" for cell in cells)

        lines = [
            line("class", "objects", shown),
            line("all", sum(self.objects), [f"{self.mean(f):.3f}" for f in shown]),
        ]
        for index, name in self.names.items() if by_class else ():
            own = self.figures.get(index)
            lines.append(line(name, self.objects[index], [f"{own[f]:.3f}" for f in shown] if own else ["absent"]))
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.table()

    __repr__ = __str__

    @property
    def fitness(self) -> float:
        return self.mean("AP50-95")

    @property
    def maps(self) -> np.ndarray:
        return np.array([self.figures.get(index, {}).get("AP50-95", self.fitness) for index in self.names])

    @property
    def box(self) -> SimpleNamespace:
        means = {"map": "AP50-95", "map50": "AP50", "map75": "AP75", "mp": "precision", "mr": "recall"}
        each = {"ap": "AP50-95", "ap50": "AP50", "p": "precision", "r": "recall", "f1": "F1"}
        return SimpleNamespace(
            **{key: self.mean(figure) for key, figure in means.items()},
            **{key: np.array([own[figure] for own in self.figures.values()]) for key, figure in each.items()},
            maps=self.maps,
            ap_class_index=np.array(list(self.figures)),
        )

    @property
    def results_dict(self) -> dict[str, float]:
        keys = {"precision": "precision", "recall": "recall", "mAP50": "AP50", "mAP50-95": "AP50-95"}
        return {f"metrics/{key}(B)": self.mean(figure) for key, figure in keys.items()} | {"fitness": self.fitness}


def score(scenes: Sequence[Matches], names: Sequence[str]) -> Scores:
    """The figures of all `scenes` together. Of equal confidences, the earlier scene's goes first."""
    scores, classes, verdicts, wanted = (
        np.concatenate([getattr(scene, part) for scene in scenes])
        for part in ("scores", "classes", "verdicts", "wanted")
    )
    objects = np.bincount(wanted, minlength=len(names)).tolist()
    figures, curves = {}, {}
    for index in np.flatnonzero(objects).tolist():
        rows = np.flatnonzero(classes == index)
        rows = rows[np.argsort(-scores[rows], kind="stable")]
        ordered = scores[rows]
        by_threshold = [Curve.of(ordered, column, objects[index]) for column in verdicts[rows].T]
        areas = [curve.area() for curve in by_threshold]
        curves[index] = by_threshold[0]
        values = (
            areas[0],
            areas[_AT_75],
            sum(areas) / len(areas),
            *(by_threshold[k].eleven_point() for k in (0, _AT_75)),
        )
        figures[index] = dict(zip(FIGURES, values, strict=False))

    # F1 can only peak at the confidence of a right detection.
    choices = np.unique(scores[verdicts[:, 0] > 0])[::-1] if (verdicts[:, 0] > 0).any() else np.zeros(1)
    confidence = choices[np.argmax(sum(curve.at(choices)[2] for curve in curves.values()))]
    for index, curve in curves.items():
        figures[index] |= zip(FIGURES[-3:], curve.at(np.array([confidence]))[:, 0].tolist(), strict=True)
    return Scores(dict(enumerate(names)), len(scenes), objects, figures, curves, float(confidence))
