"""Which detections of a scene are right."""

from dataclasses import dataclass

import numpy as np
import torch

from rsyolo.boxes import HullPairs, polygon_hulls, polygon_intersection
from rsyolo.boxes.ragged import best_per_row
from rsyolo.labels import REGION, Annotation

THRESHOLDS = np.arange(50, 100, 5) / 100
RIGHT, FALSE, UNCOUNTED = 1, 0, -1
_CHUNK = 4096


@dataclass(frozen=True)
class Matches:
    """One scene's detections, judged.

    Attributes:
        scores, classes: (N,) of the detections.
        verdicts: (N, thresholds), each `RIGHT`, `FALSE` or `UNCOUNTED`.
        wanted: (M,) the class of each object that ought to be found.
    """

    scores: np.ndarray
    classes: np.ndarray
    verdicts: np.ndarray
    wanted: np.ndarray


def overlaps(a: Annotation, b: Annotation, by_class: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of `a` and of `b` whose hulls overlap, and the area that their polygons share."""
    first, second = torch.from_numpy(a.corners), torch.from_numpy(b.corners)
    groups = (torch.from_numpy(a.classes), torch.from_numpy(b.classes)) if by_class else (None, None)
    i, j = HullPairs(polygon_hulls(first), polygon_hulls(second), *groups).all()
    chunks = zip(i.split(_CHUNK), j.split(_CHUNK), strict=True)
    return i.numpy(), j.numpy(), torch.cat([polygon_intersection(first[p], second[q]) for p, q in chunks]).numpy()


def match_scene(truth: Annotation, found: Annotation) -> Matches:
    """Each detection, in order of confidence, takes the object of its class that it overlaps most.

    It is right if their IoU exceeds the threshold and it is the first to take that object. It is not counted if the
    object is difficult, or if it matches none and lies mostly in a region to ignore.
    """
    found = found[np.argsort(-found.scores, kind="stable")]
    objects, areas = truth[truth.classes != REGION], found.areas()
    verdicts = np.full((len(found), len(THRESHOLDS)), FALSE, np.int8)

    if len(objects) < len(truth):
        i, _, shared = overlaps(found, truth[truth.classes == REGION], by_class=False)
        verdicts[i[shared > areas[i] / 2]] = UNCOUNTED

    i, j, shared = overlaps(found, objects, by_class=True)
    # Rounding keeps an IoU that is exactly at a threshold, as happens with whole pixels, from exceeding it.
    ious = (shared / np.maximum(areas[i] + objects.areas()[j] - shared, 1e-12)).round(10)
    order = np.lexsort((j, i))
    order = order[ious[order] > THRESHOLDS[0]]
    best = np.sort(best_per_row(torch.from_numpy(i[order]), torch.from_numpy(ious[order])).numpy())
    i, j, ious = (values[order[best]] for values in (i, j, ious))
    for column, threshold in enumerate(THRESHOLDS):
        close = ious > threshold
        takers, taken = i[close], j[close]
        verdicts[takers, column] = FALSE
        verdicts[takers[np.unique(taken, return_index=True)[1]], column] = RIGHT
        verdicts[takers[objects.difficult[taken]], column] = UNCOUNTED
    return Matches(found.scores, found.classes, verdicts, objects.classes[~objects.difficult])
