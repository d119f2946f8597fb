"""What a run trains on: its splits, class names and framing, from a dataset and the options."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rsyolo.data import Dataset, Samples, Split
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.options import TrainOptions
from rsyolo.engine.validator import in_classes_of
from rsyolo.errors import UserError
from rsyolo.imagery import Framing
from rsyolo.imagery.cache import LARGE
from rsyolo.nn import Network

_IMGSZ = 640


@dataclass(frozen=True)
class Course:
    dataset: Dataset
    names: list[str]
    train: Split
    val: Split

    @classmethod
    def read(cls, options: TrainOptions) -> "Course":
        if not options.data:
            raise UserError("Training needs a dataset, such as data=dota.yaml.")
        dataset = Dataset(options.data)
        train, val = dataset.labelled("train"), dataset.labelled(options.split)
        if options.classes and max(options.classes) >= len(dataset.names):
            raise UserError(f"classes={options.classes}: the dataset's go from 0 to {len(dataset.names) - 1}.")
        if options.fraction != 1:
            count = len(train.pictures)
            wanted = int(options.fraction) if options.fraction > 1 else math.ceil(options.fraction * count)
            chosen = sorted(np.random.default_rng(options.seed).permutation(count)[:wanted])
            train = replace(train, pictures=[train.pictures[index] for index in chosen])
        names = ["item"] if options.single_cls else dataset.names
        return cls(dataset, names, *(in_classes_of(names, dataset, split, options) for split in (train, val)))

    def card(self, network: Network, options: TrainOptions, imgsz: int | None) -> Card:
        """The window's size is a typed `tile`, else a typed `imgsz`, else the dataset's `tile`, else `imgsz`."""
        spec = self.dataset.spec
        if spec.tile:
            framing = Framing(spec.tile, spec.tile // 5 if spec.overlap is None else spec.overlap)
        else:
            shapes = [picture.shape for picture in self.train.pictures]
            framing = Framing.for_pictures(shapes, options.imgsz or imgsz or _IMGSZ)
        overlap = spec.overlap if options.overlap is None and not spec.tile else options.overlap
        framing = framing.adjusted(options.imgsz, options.tile, overlap, network.multiple)
        return Card(self.names, framing, network.oriented, network.multiple, self.dataset.file.name, network.spec.rect)

    def samples(self, card: Card, options: TrainOptions) -> Samples:
        cache_from = LARGE if options.cache is None else 0 if options.cache else math.inf
        return Samples(self.train.pictures, card.framing, options, options.zooms, cache_from, card.oriented)
