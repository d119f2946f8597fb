"""Validation: prediction on whole scenes, and then scoring, so that the score describes what a user gets."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from ultralytics.utils import LOGGER, TQDM

from rsyolo.data import Dataset, Split
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.drawing import draw, save_picture
from rsyolo.engine.options import DataOptions
from rsyolo.engine.runs import Callbacks, Job
from rsyolo.engine.runtime import Runtime, plan_search
from rsyolo.errors import UserError
from rsyolo.files import write_text
from rsyolo.imagery import Image, open_image
from rsyolo.labels import Annotation
from rsyolo.labels.classes import plain
from rsyolo.metrics import Scores, match_scene, score
from rsyolo.scene import Detections, detect_scenes

_CONF = 0.01
_DRAWN = 3


def in_classes_of(names: list[str], dataset: Dataset, split: Split, options: DataOptions) -> Split:
    """`split` with its classes numbered as a model's `names` are, and only those that `options` ask for."""
    if options.single_cls or names == ["item"]:
        wanted = options.classes or range(len(dataset.names))
        return split.renumbered([0 if index in wanted else None for index in range(len(dataset.names))])
    numbers = {plain(name): index for index, name in enumerate(names)} | {name: i for i, name in enumerate(names)}
    table = [numbers.get(name, numbers.get(plain(name))) for name in dataset.names]
    present = np.unique(np.concatenate([picture.objects.classes for picture in split.pictures]))
    if unknown := [dataset.names[index] for index in present if index >= 0 and table[index] is None]:
        raise UserError(
            f"{dataset.file}: the model has no class called {', '.join(unknown)}. Its classes: {', '.join(names)}. "
            "List a class under `ignore` to score without it."
        )
    return split.renumbered([n if options.classes is None or n in options.classes else None for n in table])


def capped(found: Detections, most: int | None, image: Image) -> Detections:
    """The best `most` detections, with a warning if that drops any."""
    if most and len(found) > most:
        LOGGER.warning(f"{image.path}: max_det={most} drops {len(found) - most} of {len(found)} detections.")
    return found[:most]


class Validator(Job):
    """Scores networks on one split, whose classes are numbered as the networks' are."""

    def __init__(
        self,
        split: Split,
        card: Card,
        options: DataOptions,
        batch: int | None = None,
        callbacks: Callbacks | None = None,
    ) -> None:
        super().__init__(options, callbacks)
        self.split, self.card, self.args, self.batch = split, card, options, batch
        self.metrics: Scores | None = None
        self._examples: list[tuple[Path, Annotation, Annotation]] = []

    def __call__(self, runtime: Runtime) -> Scores:
        self.run_callbacks("on_val_start")
        options, pictures = self.args, self.split.pictures
        search = plan_search(
            runtime,
            self.card,
            options.model_copy(update={"classes": None}) if options.single_cls else options,
            _CONF,
            self.batch,
        )
        search = replace(search, agnostic=search.agnostic or options.single_cls)
        scenes = detect_scenes((open_image(picture.path) for picture in pictures), runtime, search)
        matches, self._examples = [], []
        for picture in TQDM(pictures, desc=f"Scoring {self.split.name}", disable=None if self.verbose else True):
            self.run_callbacks("on_val_batch_start")
            image, detections = next(scenes)
            found = capped(detections, options.max_det, image).annotation()
            if options.single_cls:
                found = replace(found, classes=np.zeros_like(found.classes))
            truth = picture.objects if self.card.oriented else picture.objects.as_hulls()
            matches.append(match_scene(truth, found))
            if len(truth) and len(self._examples) < _DRAWN:
                self._examples.append((picture.path, truth, found))
            self.run_callbacks("on_val_batch_end")
        self.metrics = score(matches, self.names)
        self.run_callbacks("on_val_end")
        return self.metrics

    @property
    def names(self) -> list[str]:
        return ["item"] if self.args.single_cls else self.card.names

    def report(self, scores: Scores, folder: Path) -> None:
        """Print the latest `scores`, and write them and their pictures into `folder`."""
        scores.save_dir = self.save_dir = folder
        write_text(folder / "metrics.json", json.dumps(scores.as_dict(), indent=2, ensure_ascii=False) + "\n")
        for number, (path, truth, found) in enumerate(self._examples if self.args.plots else ()):
            image, confident = open_image(path), found[found.scores >= scores.confidence]
            save_picture(folder / f"val_batch{number}_labels.jpg", draw(image, truth, self.names, scores=False))
            save_picture(folder / f"val_batch{number}_pred.jpg", draw(image, confident, self.names))
        self.say(f"{scores.table()}\nPrecision, recall and F1 are at the best confidence, {scores.confidence:.3f}.")
        self.say(f"Results saved to {folder}")
