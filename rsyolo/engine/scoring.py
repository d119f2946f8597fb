"""Scoring a split's detections, whether a model has just made them or files hold them."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from ultralytics.utils import LOGGER
from ultralytics.utils.metrics import ConfusionMatrix

from rsyolo.data import Dataset, Split
from rsyolo.data.areas import inside
from rsyolo.data.detections import DetectionFiles
from rsyolo.drawing import draw, save_picture
from rsyolo.engine.options import ScoreOptions, parse_options
from rsyolo.engine.runs import run_folder
from rsyolo.files import write_text
from rsyolo.imagery import Radiometry
from rsyolo.labels import Annotation
from rsyolo.metrics import Matches, Scores, match_scene, score
from rsyolo.metrics.confusion import confusion_matrix
from rsyolo.metrics.plots import draw_errors, plot_confusion, plot_curves

_DRAWN = 3


@dataclass(frozen=True)
class Evaluation:
    """A split with one set of detections for each picture. Unless `oriented`, labels count as their hulls."""

    split: Split
    found: list[Annotation]
    names: list[str]
    oriented: bool

    @cached_property
    def matches(self) -> list[Matches]:
        return [
            match_scene(picture.objects if self.oriented else picture.objects.as_hulls(), inside(found, picture.area))
            for picture, found in zip(self.split.pictures, self.found, strict=True)
        ]

    @cached_property
    def scores(self) -> Scores:
        return score(self.matches, self.names, self.oriented)

    def report(self, folder: Path, radiometry: Radiometry, plots: bool = True, verbose: bool = True) -> Scores:
        """Print the scores, and write them and their pictures into `folder`."""
        scores = self.scores
        scores.save_dir, scores.confusion_matrix = folder, ConfusionMatrix(scores.names)
        scores.confusion_matrix.matrix = confusion_matrix(self.matches, len(self.names), scores.confidence)
        write_text(folder / "metrics.json", json.dumps(scores.as_dict(), indent=2, ensure_ascii=False) + "\n")
        if verbose:
            LOGGER.info(scores.table())
        if plots:
            plot_curves(folder / "PR_curve.png", scores)
            plot_confusion(folder / "confusion_matrix.png", scores.confusion_matrix.matrix, scores)
        if plots and all(picture.shape[0] for picture in self.split.pictures):
            pictures = self.split.pictures
            draw_errors(folder, self.matches, scores, lambda number: pictures[number].open(radiometry))
            labelled = [pair for pair in zip(pictures, self.matches, strict=True) if len(pair[1].objects)]
            for number, (picture, scene) in enumerate(labelled[:_DRAWN]):
                image, confident = picture.open(radiometry), scene.found[scene.found.scores >= scores.confidence]
                save_picture(
                    folder / f"val_batch{number}_labels.jpg", draw(image, scene.objects, self.names, scores=False)
                )
                save_picture(folder / f"val_batch{number}_pred.jpg", draw(image, confident, self.names))
        if verbose:
            LOGGER.info(f"Results saved to {folder}")
        return scores


def _labels(dataset: Dataset, name: str) -> Split:
    if not dataset.spec.names and "train" in dataset.split_names():
        dataset.split("train")  # which numbers the classes as it did for the model
    return dataset.labelled(name)


def score_files(**given: Any) -> Scores:
    """Score the files at `detections` against a split of `data`, and write `metrics.json`."""
    options = parse_options(ScoreOptions, given)
    files, dataset = DetectionFiles.at(Path(options.detections).expanduser()), Dataset(options.data, pixels=False)
    split = _labels(dataset, options.split)
    found = files.read(dataset, split)
    every = Annotation.joined(found)
    if options.task:
        oriented = options.task == "obb"
    else:
        # Boxes that are all upright came from a horizontal detector, except in the format that says otherwise.
        upright = np.allclose(every.areas(), every.as_hulls().areas(), rtol=1e-3)
        oriented = files.kind == "Task1" or (files.kind != "Task2" and not upright)
    if not oriented:
        split = _labels(Dataset(options.data, pixels=False, oriented=False), options.split)
    if options.verbose:
        against = "the labels as drawn" if oriented else "the labels' horizontal hulls"
        LOGGER.info(f"{split.describe()}\nScoring {len(every):,} {files.kind} detections against {against}")
    evaluation = Evaluation(split, found if oriented else [one.as_hulls() for one in found], dataset.names, oriented)
    folder = run_folder(options, "obb" if oriented else "detect", "score")
    radiometry = (
        dataset.radiometry(split, options.bands, options.stretch) if split.pictures[0].shape[0] else Radiometry()
    )
    return evaluation.report(folder, radiometry, options.plots, options.verbose)
