"""Which classes are taken for which."""

from collections.abc import Sequence

import numpy as np

from rsyolo.metrics.match import UNCOUNTED, Matches, best_overlaps


def confusion_matrix(scenes: Sequence[Matches], classes: int, confidence: float) -> np.ndarray:
    """Counts by detected class (rows) and true class (columns), with background last in both.

    Each object goes to the most confident detection of any class that overlaps it by more than 0.5.
    """
    matrix = np.zeros((classes + 1, classes + 1), int)
    for scene in scenes:
        objects, found = (
            scene.objects,
            scene.found[(scene.found.scores >= confidence) & (scene.verdicts[:, 0] != UNCOUNTED)],
        )
        taken, _ = best_overlaps(found, objects, by_class=False)
        rows, firsts = np.unique(taken, return_index=True)
        rows, firsts = rows[rows >= 0], firsts[rows >= 0]
        truth, counted = np.full(len(found), classes), np.ones(len(found), bool)
        truth[firsts], counted[firsts] = objects.classes[rows], ~objects.difficult[rows]
        np.add.at(matrix, (found.classes[counted], truth[counted]), 1)
        missed = ~objects.difficult
        missed[rows] = False
        np.add.at(matrix, (classes, objects.classes[missed]), 1)
    return matrix
