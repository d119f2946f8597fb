"""The figures of a whole split."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from ultralytics.utils import DataExportMixin

from rsyolo.labels.table import inert
from rsyolo.metrics.curve import Curve

SIZES = ("AP50_small", "AP50_medium", "AP50_large")
# Averaged over the classes.
FIGURES = ("AP50", "AP75", "AP50-95", "AP50_voc07", "AP75_voc07", *SIZES, "precision", "recall", "F1")
# Taken over all objects or scenes together.
ERRORS = ("angle_error", "count_error", "count_bias")
_STOCK_KEYS = {"precision": "precision", "recall": "recall", "mAP50": "AP50", "mAP50-95": "AP50-95"}
_HEADINGS = {"AP50_voc07": "11-pt", "precision": "P", "recall": "R", "angle_error": "angle", "count_error": "count"}
_COLUMNS = ("AP50", "AP75", "AP50-95", "AP50_voc07", *SIZES, "precision", "recall", "F1", "angle_error", "count_error")


@dataclass
class Scores(DataExportMixin):
    """What `val` returns. From `fitness` on, its members are as on stock's metrics.

    Attributes:
        figures: For each class that has objects, each of `FIGURES` and `ERRORS`, or None where it has no value.
        overall: The `ERRORS` of all classes together.
        curves: For the same classes, at IoU 0.5.
        areas: For the same classes, the AP at each of the ten IoUs.
        confidence: Where the mean F1 is best. Precision, recall, F1 and the errors are taken there.
        trained_on: How many of the pictures the model was trained on.
    """

    names: dict[int, str]
    pictures: int
    objects: list[int]
    figures: dict[int, dict[str, float | None]]
    overall: dict[str, float | None]
    curves: dict[int, Curve]
    areas: dict[int, list[float]]
    confidence: float
    trained_on: int = 0
    save_dir: Path | None = None
    speed: dict[str, float] = field(default_factory=dict)
    confusion_matrix: Any = None

    def _mean(self, figure: str) -> float | None:
        values = [value for own in self.figures.values() if (value := own[figure]) is not None]
        return sum(values) / len(values) if values else None

    def mean(self, figure: str) -> float:
        """Over the classes that have objects."""
        return self._mean(figure) or 0.0

    def as_dict(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        classes = {
            name: dict.fromkeys(FIGURES + ERRORS) | self.figures.get(index, {}) | {"objects": self.objects[index]}
            for index, name in self.names.items()
        }
        counts = {"objects": sum(self.objects), "pictures": self.pictures, "pictures_trained_on": self.trained_on}
        means = {figure: self._mean(figure) for figure in FIGURES}
        return {**means, **self.overall, "confidence": self.confidence, **counts, "classes": classes}

    def table(self) -> str:
        content, width = self.as_dict(), max(len(name) for name in ["class", *self.names.values()])

        def line(name: str, count: object, cells: list[str]) -> str:
            return f"{name:<{width}} {count:>8}" + "".join(f"{cell:>8}" for cell in cells)

        lines = [line("class", "objects", [_HEADINGS.get(key, key.removeprefix("AP50_")) for key in _COLUMNS])]
        for name, own in [("all", content), *content["classes"].items()]:
            cells = ["-" if own[key] is None else f"{own[key]:.{1 if key in ERRORS else 3}f}" for key in _COLUMNS]
            lines.append(line(name, own["objects"], cells if own["objects"] else ["absent"]))
        lines.append(
            "11-pt, small, medium and large are AP50. The rest are at the best confidence, "
            f"{self.confidence:.3f}:\n"
            "angle is the median error in degrees, and count the mean error in a scene's count."
        )
        if self.trained_on:
            lines.append(
                f"The model was TRAINED ON {self.trained_on:,} of these {self.pictures:,} pictures: expect less."
            )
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
            all_ap=np.array(list(self.areas.values())),
            ap_class_index=self.ap_class_index,
            class_result=self.class_result,
            mean_results=self.mean_results,
        )

    @property
    def ap_class_index(self) -> np.ndarray:
        return np.array(list(self.figures))

    def class_result(self, place: int) -> tuple[float | None, ...]:
        return tuple(self.figures[self.ap_class_index[place]][figure] for figure in _STOCK_KEYS.values())

    def mean_results(self) -> list[float]:
        return [self.mean(figure) for figure in _STOCK_KEYS.values()]

    def summary(self, normalize: bool = True, decimals: int = 5) -> list[dict[str, Any]]:
        keys = {"Box-P": "precision", "Box-R": "recall", "Box-F1": "F1", **{f"m{key}": key for key in FIGURES[:3]}}
        return [
            {"Class": self.names[index], "Instances": self.objects[index]}
            | {key: round(own[figure] or 0.0, decimals) for key, figure in keys.items()}
            for index, own in self.figures.items()
        ]

    def to_csv(self, *args: Any, **options: Any) -> str:
        twin = replace(self, names={index: inert(name) for index, name in self.names.items()})
        return DataExportMixin.to_csv(twin, *args, **options)

    @property
    def results_dict(self) -> dict[str, float]:
        means = {f"metrics/{key}(B)": self.mean(figure) for key, figure in _STOCK_KEYS.items()}
        return means | {"fitness": self.fitness}
