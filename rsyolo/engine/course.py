"""What a run trains on: its splits, class names and framing, from a dataset and the options."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rsyolo.data import Dataset, Picture, Samples, Split
from rsyolo.data.effects import Effects
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.options import FramedOptions, TrainOptions
from rsyolo.engine.validator import in_classes_of
from rsyolo.errors import UserError
from rsyolo.imagery import RGB, Framing, Radiometry, open_image
from rsyolo.imagery.cache import LARGE
from rsyolo.labels.dota import read_dota_gsd
from rsyolo.nn import Network

_IMGSZ = 640
_CACHED_WHOLE = 2 * 10**9  # pixels
_SURVEYED = 500  # pictures whose ground resolution is looked up


def framing_for(
    dataset: Dataset,
    train: Split,
    options: FramedOptions,
    imgsz: int | None = None,
    multiple: int = 32,
    earlier: Framing | None = None,
) -> Framing:
    """The window's size is a typed `tile`, else a typed `imgsz`, else the dataset's `tile`, else `imgsz`.

    Weights that were trained under an `earlier` framing keep its size, and its choice to tile always or never.
    """
    spec, size = dataset.spec, options.imgsz or (earlier.size if earlier else imgsz) or _IMGSZ
    if spec.tile:
        framing = Framing(spec.tile, spec.tile // 5 if spec.overlap is None else spec.overlap)
    elif any(picture.area is not None for picture in train.pictures):
        framing = Framing(size, size // 5)  # a part of a picture has no size to be resized by
    elif earlier and earlier.resize_up_to in (0, math.inf) and not options.imgsz:
        framing = Framing(size, earlier.overlap, earlier.resize_up_to)
    else:
        framing = Framing.for_pictures([picture.shape for picture in train.pictures], size)
    overlap = spec.overlap if options.overlap is None and not spec.tile else options.overlap
    return framing.adjusted(options.imgsz, options.tile, overlap, multiple)


@dataclass(frozen=True)
class Course:
    dataset: Dataset
    names: list[str]
    train: Split
    val: Split
    radiometry: Radiometry
    effects: Effects | None

    @classmethod
    def read(cls, options: TrainOptions, oriented: bool, trained: Card | None) -> "Course":
        if not options.data:
            raise UserError("Training needs a dataset, such as data=dota.yaml.")
        dataset = Dataset(options.data, oriented=oriented)
        effects = Effects(listed, str(dataset.file)) if (listed := dataset.spec.albumentations) else None
        train, val = dataset.labelled("train"), dataset.labelled(options.split)
        if options.classes and max(options.classes) >= len(dataset.names):
            raise UserError(f"classes={options.classes}: the dataset's go from 0 to {len(dataset.names) - 1}.")
        if options.fraction != 1:
            count = len(train.pictures)
            wanted = int(options.fraction) if options.fraction > 1 else math.ceil(options.fraction * count)
            chosen = sorted(np.random.default_rng(options.seed).permutation(count)[:wanted])
            train = replace(train, pictures=[train.pictures[index] for index in chosen])
        names = ["item"] if options.single_cls else dataset.names
        train, val = (
            in_classes_of(names, dataset, split, options.classes, options.single_cls) for split in (train, val)
        )
        if not train.object_count():
            raise UserError(f"{dataset.file}: fraction= and classes= leave no objects to train on.")
        earlier = trained.radiometry if trained else RGB
        if trained and trained.data != dataset.file.name:  # whose values may be in other units
            earlier = replace(earlier, stretch=None)
        radiometry = dataset.radiometry(train, options.bands, options.stretch, earlier)
        return cls(dataset, names, train, val, radiometry, effects)

    def _gsd(self, picture: Picture) -> float | None:
        if place := open_image(picture.path).georeference:
            return place.gsd
        return read_dota_gsd(picture.labels) if self.dataset.spec.format == "dota" and picture.labels else None

    def card(self, network: Network, options: TrainOptions, imgsz: int | None, earlier: Framing | None) -> Card:
        framing = framing_for(self.dataset, self.train, options, imgsz, network.multiple, earlier)
        pictures = self.train.pictures
        known = [(gsd, p) for p in pictures[:: len(pictures) // _SURVEYED + 1] if (gsd := self._gsd(p))]
        if known:
            seen_at = [gsd / framing.scale(picture.shape) / zoom for gsd, picture in known for zoom in options.zooms]
            finest, coarsest = np.percentile(seen_at, (2, 98), method="nearest").tolist()
            framing = replace(framing, gsd=(finest, coarsest))
        framing = replace(framing, zoom=min(options.zooms, key=lambda zoom: abs(math.log(zoom))))
        seen = " ".join(sorted({picture.fingerprint() for picture in pictures}))
        data, rect = self.dataset.file.name, network.spec.rect
        return Card(self.names, framing, self.radiometry, network.oriented, network.multiple, data, rect, seen)

    def samples(self, card: Card, options: TrainOptions) -> Samples:
        large = LARGE if card.framing.resize_up_to else min(LARGE, card.framing.size**2)  # more than one window
        if sum(math.prod(picture.shape) for picture in self.train.pictures) <= _CACHED_WHOLE:
            large = 0  # a mosaic would otherwise decode four pictures for each sample
        cache_from = large if options.cache is None else 0 if options.cache else math.inf
        pictures, zooms = self.train.pictures, [zoom / card.framing.zoom for zoom in options.zooms]
        return Samples(pictures, card.framing, options, zooms, cache_from, card.oriented, card.radiometry, self.effects)
