"""From judged detections to the figures of a whole split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rsyolo.labels import Annotation
from rsyolo.metrics.curve import Curve
from rsyolo.metrics.match import RIGHT, THRESHOLDS, UNCOUNTED, Matches
from rsyolo.metrics.scores import SIZES, Scores

_AT_75 = THRESHOLDS.tolist().index(0.75)
_SIZE_LIMITS = (32**2, 96**2)  # COCO's, on the polygon's area
_ELONGATED = 2


@dataclass(frozen=True)
class _Pooled:
    """Every scene's detections in one table, most confident first.

    Attributes:
        taken: The row of all scenes' objects that each detection overlaps, or -1.
        size: For each detection, the size class of that object, or else its own.
    """

    scene: np.ndarray
    scores: np.ndarray
    classes: np.ndarray
    verdicts: np.ndarray
    taken: np.ndarray
    size: np.ndarray
    angle_error: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Pooled":
        return _Pooled(*(column[rows] for column in vars(self).values()))


def _pool(scenes: Sequence[Matches], objects: Annotation, sizes: np.ndarray) -> _Pooled:
    starts = np.cumsum([0, *(len(scene.objects) for scene in scenes)])
    found = Annotation.joined([scene.found for scene in scenes])
    verdicts = np.concatenate([scene.verdicts for scene in scenes])
    taken = np.concatenate(
        [np.where(s.taken < 0, -1, s.taken + start) for s, start in zip(scenes, starts, strict=False)]
    )
    size = np.digitize(found.areas(), _SIZE_LIMITS)
    size[taken >= 0] = sizes[taken[taken >= 0]]

    right, angle_error = np.flatnonzero(verdicts[:, 0] == RIGHT), np.full(len(found), np.nan)
    wanted, given = objects[taken[right]].boxes().numpy(), found[right].boxes().numpy()
    degrees = np.abs((np.degrees(given[:, 4] - wanted[:, 4]) + 90) % 180 - 90)
    angle_error[right] = np.where(wanted[:, 2] >= _ELONGATED * wanted[:, 3], degrees, np.nan)

    scene = np.repeat(np.arange(len(scenes)), [len(scene.found) for scene in scenes])
    pooled = _Pooled(scene, found.scores, found.classes, verdicts, taken, size, angle_error)
    return pooled[np.argsort(-found.scores, kind="stable")]


def _precisions(own: _Pooled, sizes: np.ndarray) -> tuple[dict[str, float | None], Curve, list[float]]:
    """One class's APs, given the size classes of its objects, its curve at IoU 0.5, and its AP at each IoU."""
    curves = [Curve.of(own.scores, column, len(sizes)) for column in np.ascontiguousarray(own.verdicts.T)]
    areas = [curve.area() for curve in curves]
    figures: dict[str, float | None] = {"AP50": areas[0], "AP75": areas[_AT_75], "AP50-95": sum(areas) / len(areas)}
    figures |= {"AP50_voc07": curves[0].eleven_point(), "AP75_voc07": curves[_AT_75].eleven_point()}
    for number, (name, count) in enumerate(zip(SIZES, np.bincount(sizes, minlength=3).tolist(), strict=True)):
        sized = own.size == number
        figures[name] = Curve.of(own.scores[sized], own.verdicts[sized, 0], count).area() if count else None
    return figures, curves[0], areas


def _median(values: np.ndarray) -> float | None:
    values = values[~np.isnan(values)]
    return float(np.median(values)) if len(values) else None


def score(scenes: Sequence[Matches], names: Sequence[str], oriented: bool = True) -> Scores:
    """The figures of all `scenes` together. Of equal confidences, the earlier scene's goes first."""
    objects = Annotation.joined([scene.objects for scene in scenes])
    sizes, wanted = np.digitize(objects.areas(), _SIZE_LIMITS), ~objects.difficult
    pooled = _pool(scenes, objects, sizes)
    counts = np.bincount(objects.classes[wanted], minlength=len(names))
    figures, curves, areas = {}, {}, {}
    for index in np.flatnonzero(counts).tolist():
        own = pooled[np.flatnonzero(pooled.classes == index)]
        figures[index], curves[index], areas[index] = _precisions(own, sizes[wanted & (objects.classes == index)])

    # F1 can only peak at the confidence of a right detection.
    choices = np.unique(pooled.scores[pooled.verdicts[:, 0] == RIGHT])[::-1]
    confidence = float(choices[np.argmax(sum(c.at(choices)[2] for c in curves.values()))]) if len(choices) else 0.0
    kept = pooled[np.flatnonzero((pooled.scores >= confidence) & (pooled.verdicts[:, 0] != UNCOUNTED))]
    surplus = np.zeros((len(scenes), len(names)), int)
    np.add.at(surplus, (kept.scene, kept.classes), 1)
    owners = np.repeat(np.arange(len(scenes)), [len(scene.objects) for scene in scenes])
    np.add.at(surplus, (owners[wanted], objects.classes[wanted]), -1)

    def errors(angles: np.ndarray, by_scene: np.ndarray) -> dict[str, float | None]:
        counting = {"count_error": float(np.abs(by_scene).mean()), "count_bias": float(by_scene.mean())}
        return {"angle_error": _median(angles) if oriented else None, **counting}

    for index, curve in curves.items():
        figures[index] |= zip(
            ("precision", "recall", "F1"), curve.at(np.array([confidence]))[:, 0].tolist(), strict=True
        )
        figures[index] |= errors(kept.angle_error[kept.classes == index], surplus[:, index])
    overall = errors(kept.angle_error, surplus.sum(1))
    return Scores(dict(enumerate(names)), len(scenes), counts.tolist(), figures, overall, curves, areas, confidence)
