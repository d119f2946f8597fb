"""Validation: prediction on whole scenes, and then scoring, so that the score describes what a user gets."""

import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from ultralytics.utils import LOGGER, TQDM

from rsyolo.data import Dataset, Split
from rsyolo.engine import world
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.options import ValOptions
from rsyolo.engine.outputs import Outputs
from rsyolo.engine.runs import Callbacks, Job
from rsyolo.engine.runtime import Runtime, plan_search
from rsyolo.engine.scoring import Evaluation
from rsyolo.errors import UserError
from rsyolo.files import unique_names
from rsyolo.imagery import Image
from rsyolo.labels import Annotation
from rsyolo.labels.classes import numbers_among
from rsyolo.metrics import Scores
from rsyolo.scene import Detections, detect_scenes

# Stock's, for oriented and for horizontal boxes.
_CONF = {True: 0.01, False: 0.001}


def in_classes_of(names: list[str], dataset: Dataset, split: Split, classes: list[int] | None, single: bool) -> Split:
    """`split` with its classes numbered as a model's `names` are, or all as one. Only `classes` stay, if given."""
    if single or names == ["item"]:
        wanted = classes or range(len(dataset.names))
        return split.renumbered([0 if index in wanted else None for index in range(len(dataset.names))])
    table = numbers_among(names, dataset.names)
    if unknown := [
        dataset.names[index] for index, count in split.class_counts().items() if count and table[index] is None
    ]:
        raise UserError(
            f"{dataset.file}: the model has no class called {', '.join(unknown)}. Its classes: {', '.join(names)}. "
            "List a class under `ignore` to score without it."
        )
    return split.renumbered([number if classes is None or number in classes else None for number in table])


def capped(found: Detections, most: int | None, image: Image) -> Detections:
    """The best `most` detections, with a warning if that drops any."""
    if most and len(found) > most:
        LOGGER.warning(f"{image.path}: max_det={most} drops {len(found) - most} of {len(found)} detections.")
    return found[:most]


class Validator(Job):
    """Scores networks on one split, whose classes are numbered as the networks' are."""

    def __init__(self, split: Split, card: Card, options: ValOptions, callbacks: Callbacks | None = None) -> None:
        super().__init__(options, callbacks)
        self.split, self.card, self.args = split, card, options
        self.radiometry = card.radiometry.adjusted(options.bands, options.stretch)
        self.names = ["item"] if options.single_cls else card.names
        self.metrics: Scores | None = None

    @cached_property
    def _trained_on(self) -> int:
        seen = set(self.card.seen.split())
        return sum(picture.fingerprint() in seen for picture in self.split.pictures) if seen else 0

    def _detect_own_share(self, runtime: Runtime) -> list[Annotation]:
        options, pictures = self.args, world.share(self.split.pictures)
        if options.single_cls:  # `classes` then picks labels, and not the model's classes
            options = options.model_copy(update={"classes": None, "agnostic_nms": True})
        search = plan_search(runtime, self.card, options, _CONF[self.card.oriented], options.batch)
        images = (picture.open(self.radiometry) for picture in pictures)
        scenes, found = detect_scenes(images, runtime.under(search), search), []
        for _ in TQDM(pictures, desc=f"Detecting in {self.split.name}", disable=None if self.verbose else True):
            self.run_callbacks("on_val_batch_start")
            image, detections = next(scenes)
            if isinstance(detections, UserError):
                raise detections
            objects = capped(detections, options.max_det, image).annotation()
            found.append(replace(objects, classes=np.zeros_like(objects.classes)) if options.single_cls else objects)
            self.run_callbacks("on_val_batch_end")
        return found

    def detect(self, runtime: Runtime) -> Evaluation:
        found = world.unshared(world.from_each(lambda: self._detect_own_share(runtime)))
        self.evaluation = Evaluation(self.split, found, self.names, self.card.oriented)
        return self.evaluation

    def __call__(self, runtime: Runtime) -> Scores:
        self.run_callbacks("on_val_start")
        started, evaluation = time.perf_counter(), self.detect(runtime)
        milliseconds = (time.perf_counter() - started) * 1000 / len(self.split.pictures)
        self.metrics = evaluation.scores
        self.metrics.speed = {"preprocess": 0.0, "inference": milliseconds, "loss": 0.0, "postprocess": 0.0}
        self.metrics.trained_on = self._trained_on
        self.run_callbacks("on_val_end")
        return self.metrics

    def save_detections(self, folder: Path) -> None:
        """The latest detections, in the `save_as` formats."""
        formats = [*(self.args.save_as or ()), *["coco"] * self.args.save_json, *["yolo"] * self.args.save_txt]
        scores, pictures = self.args.save_conf or "yolo" in (self.args.save_as or ()), self.split.pictures
        outputs = Outputs(folder, formats, replace(self.card, names=self.names), scores)
        stems = unique_names([picture.path.stem for picture in pictures])
        for stem, picture, found in zip(stems, pictures, self.evaluation.found, strict=True) if formats else ():
            outputs.add(stem, picture.open(self.radiometry), found)
        outputs.finish()

    def report(self, folder: Path) -> None:
        """Print the latest scores, and write them, their pictures and the detections into `folder`."""
        self.save_dir = folder
        if world.leads():
            self.save_detections(folder)
            self.evaluation.report(folder, self.radiometry, self.args.plots, self.verbose)
