"""Which detections of a scene are right."""

from dataclasses import dataclass

import numpy as np
import torch

from rsyolo.boxes import HullPairs, polygon_intersection
from rsyolo.labels import REGION, Annotation

THRESHOLDS = np.arange(50, 100, 5) / 100
RIGHT, FALSE, UNCOUNTED = 1, 0, -1
_CHUNK = 2048


@dataclass(frozen=True)
class Matches:
    """One scene's detections, judged.

    Attributes:
        objects: The scene's labels, without the regions to ignore.
        found: Its N detections, most confident first.
        verdicts: (N, thresholds), each `RIGHT`, `FALSE` or `UNCOUNTED`.
        taken, ious: (N,) the row of `objects` that each detection overlaps by more than 0.5, or -1, and their IoU.
    """

    objects: Annotation
    found: Annotation
    verdicts: np.ndarray
    taken: np.ndarray
    ious: np.ndarray

    def missed(self, confidence: float) -> np.ndarray:
        """Which objects ought to be found, and are not at this confidence."""
        missing = ~self.objects.difficult
        missing[self.taken[(self.verdicts[:, 0] == RIGHT) & (self.found.scores >= confidence)]] = False
        return missing

    def false(self, confidence: float) -> np.ndarray:
        """Which detections of this confidence are false."""
        return (self.verdicts[:, 0] == FALSE) & (self.found.scores >= confidence)


def _close_pairs(a: Annotation, b: Annotation, by_class: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of `a` and of `b` whose hulls overlap, and the area that their hulls share."""
    first, second = (np.hstack(objects.hulls()) for objects in (a, b))
    groups = (torch.from_numpy(a.classes), torch.from_numpy(b.classes)) if by_class else (None, None)
    i, j = (rows.numpy() for rows in HullPairs(torch.from_numpy(first), torch.from_numpy(second), *groups).all())
    sides = np.minimum(first[i, 2:], second[j, 2:]) - np.maximum(first[i, :2], second[j, :2])
    return i, j, sides[:, 0] * sides[:, 1]


def _shared(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    chunks = zip(torch.from_numpy(a).split(_CHUNK), torch.from_numpy(b).split(_CHUNK), strict=True)
    return torch.cat([polygon_intersection(*chunk) for chunk in chunks]).numpy()


def best_overlaps(found: Annotation, objects: Annotation, by_class: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, the object that it overlaps most if their IoU is over 0.5, or else -1, and that IoU."""
    i, j, at_most = _close_pairs(found, objects, by_class)
    own, other = found.areas()[i], objects.areas()[j]
    possible = 3 * np.minimum(at_most, np.minimum(own, other)) > own + other
    i, j, total = i[possible], j[possible], (own + other)[possible]
    shared = _shared(found.corners[i], objects.corners[j])
    # Rounding keeps an IoU that is exactly at a threshold, as happens with whole pixels, from exceeding it.
    ious = (shared / np.maximum(total - shared, 1e-12)).round(10)
    close = np.flatnonzero(ious > THRESHOLDS[0])
    order = close[np.lexsort((j[close], -ious[close]))]
    best = order[np.unique(i[order], return_index=True)[1]]
    taken, highest = np.full(len(found), -1), np.zeros(len(found))
    taken[i[best]], highest[i[best]] = j[best], ious[best]
    return taken, highest


def match_scene(truth: Annotation, found: Annotation) -> Matches:
    """Each detection, in order of confidence, takes the object of its class that it overlaps most.

    It is right if their IoU exceeds the threshold and it is the first to take that object. It is not counted if the
    object is difficult, or if it matches none and lies mostly in a region to ignore.
    """
    found = found[np.argsort(-found.scores, kind="stable")]
    objects, regions = truth[truth.classes != REGION], truth[truth.classes == REGION]
    verdicts = np.full((len(found), len(THRESHOLDS)), FALSE, np.int8)
    if len(regions):
        i, j, _ = _close_pairs(found, regions, by_class=False)
        verdicts[i[_shared(found.corners[i], regions.corners[j]) > found.areas()[i] / 2]] = UNCOUNTED

    taken, ious = best_overlaps(found, objects)
    takers = np.flatnonzero(taken >= 0)
    for column, threshold in enumerate(THRESHOLDS):
        takers = takers[ious[takers] > threshold]
        first = np.full(len(objects), len(found))
        np.minimum.at(first, taken[takers], takers)
        verdict = np.where(first[taken[takers]] == takers, RIGHT, FALSE)
        verdicts[takers, column] = np.where(objects.difficult[taken[takers]], UNCOUNTED, verdict)
    return Matches(objects, found, verdicts, taken, ious)
