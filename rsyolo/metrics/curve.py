"""One class's precision against its recall."""

from dataclasses import dataclass

import numpy as np

from rsyolo.metrics.match import RIGHT, UNCOUNTED


@dataclass(frozen=True)
class Curve:
    """Precision and recall after each counted detection, most confident first."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, verdicts: np.ndarray, objects: int) -> "Curve":
        """From detections that are already in order of confidence."""
        counted = verdicts != UNCOUNTED
        right = np.cumsum(verdicts[counted] == RIGHT)
        return cls(scores[counted], right / np.arange(1, len(right) + 1), right / objects)

    @property
    def envelope(self) -> np.ndarray:
        """The best precision at each recall or beyond."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def area(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.envelope).sum())

    def eleven_point(self) -> float:
        # The benchmark's steps are multiples of 0.1 in floating point, so a recall of exactly 0.3 misses its step.
        return float(np.append(self.envelope, 0)[np.searchsorted(self.recall, np.arange(11) * 0.1)].mean())

    def at(self, confidences: np.ndarray) -> np.ndarray:
        """(3, K) precision, recall and F1 of the detections that reach each confidence."""
        count = np.searchsorted(-self.scores, -confidences, side="right")
        precision, recall = np.append(0, self.precision)[count], np.append(0, self.recall)[count]
        return np.stack([precision, recall, 2 * precision * recall / np.maximum(precision + recall, 1e-12)])
