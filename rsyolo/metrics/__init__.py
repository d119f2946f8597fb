"""Matching detections to labels by polygon IoU, and scoring them by the DOTA benchmark's rules."""

from rsyolo.metrics.figures import score
from rsyolo.metrics.match import THRESHOLDS, Matches, match_scene
from rsyolo.metrics.scores import Scores

__all__ = ["THRESHOLDS", "Matches", "Scores", "match_scene", "score"]
