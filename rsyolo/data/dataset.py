"""A dataset's splits, each as pictures with their objects."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rsyolo.catalog import find_config
from rsyolo.data.layout import Layout, NameIndex
from rsyolo.data.spec import Part, load_dataset_spec
from rsyolo.errors import UserError
from rsyolo.imagery import list_files, open_image
from rsyolo.labels import REGION, Annotation, ClassNames, read_coco, read_dota, read_nwpu, read_voc, read_yolo

_FILE_PER_PICTURE = {"dota": read_dota, "yolo": read_yolo, "nwpu": read_nwpu, "voc": read_voc}
_VAL_SHARE = 0.2


@dataclass(frozen=True)
class Picture:
    path: Path
    shape: tuple[int, int]
    objects: Annotation


@dataclass(frozen=True)
class Split:
    """Attributes:
    remarks: How often each thing was seen that a user should hear of, such as a dropped box.
    """

    name: str
    pictures: list[Picture]
    remarks: Counter[str]

    def object_count(self) -> int:
        return sum(int((picture.objects.classes >= 0).sum()) for picture in self.pictures)

    def describe(self) -> str:
        remarks = "".join(f"; {what}: {count:,}" for what, count in self.remarks.items() if count)
        return f"{self.name}: {len(self.pictures):,} pictures, {self.object_count():,} objects{remarks}"

    def renumbered(self, numbers: list[int | None]) -> "Split":
        """With class `i` changed to `numbers[i]`. Objects whose new class is None are left out."""
        dropped = REGION - 1
        table = np.array([dropped if number is None else number for number in numbers] + [REGION])
        pictures = []
        for picture in self.pictures:
            classes = table[picture.objects.classes]
            pictures.append(replace(picture, objects=replace(picture.objects, classes=classes)[classes != dropped]))
        return replace(self, pictures=pictures)


class Dataset:
    """The dataset that a YAML describes. Nothing is ever written into its folders."""

    def __init__(self, name: str | Path) -> None:
        self.file = find_config(name, "datasets").absolute()
        self.spec = load_dataset_spec(self.file)
        self._layout = Layout(self.spec, self.file)
        self._classes = ClassNames(self.spec.names, self.spec.ignore, self.file.name)
        self._splits: dict[str, Split] = {}

    @property
    def names(self) -> list[str]:
        """Where the YAML lists none, those met in the splits that have been read so far."""
        return list(self._classes.names)

    def split(self, name: str) -> Split:
        if name not in self._splits:
            source = self._unsplit() if name in ("train", "val") else None
            self._splits |= self._divided(self._read_split(source)) if source else {name: self._read_split(name)}
        return self._splits[name]

    def _unsplit(self) -> str | None:
        """The key of the pictures to divide into train and val, if the dataset has no division of its own."""
        lists = [part.names for name in ("train", "val") for part in self.spec.parts(name) if part.names]
        if self.spec.unsplit and not any((self._layout.root / name).exists() for name in lists):
            return "unsplit"
        return "train" if self.spec.train and not self.spec.val else None

    def _read_split(self, name: str) -> Split:
        if not self.spec.parts(name):
            raise UserError(f'{self.file}: there is no "{name}" split.')
        remarks: Counter[str] = Counter()
        pictures = [picture for part in self.spec.parts(name) for picture in self._read(part, remarks)]
        return Split(name, [self._cleaned(picture, remarks) for picture in pictures], remarks)

    def _divided(self, whole: Split) -> dict[str, Split]:
        """A fifth of the pictures with objects, and of those without, become val. The choice never changes."""
        held = set()
        for labelled in (True, False):
            group = [n for n, picture in enumerate(whole.pictures) if (picture.objects.classes >= 0).any() == labelled]
            count = round(len(group) * _VAL_SHARE)
            held.update(random.Random(0).sample(group, max(count, labelled and len(group) > 1)))
        train, val = ([p for n, p in enumerate(whole.pictures) if (n in held) == side] for side in (False, True))
        remark = Counter({"there is no val split, so pictures held out at random from train": len(val)})
        return {"train": Split("train", train, whole.remarks), "val": Split("val", val, remark)}

    def labelled(self, name: str) -> Split:
        """The split, which must have objects."""
        split = self.split(name)
        if not split.object_count():
            raise UserError(f'{self.file}: the "{name}" split has no {self.spec.format} labels ({split.describe()}).')
        return split

    def _read(self, part: Part, remarks: Counter[str]) -> list[Picture]:
        paths = self._layout.pictures(part)
        picked = self._layout.picked(part, paths)
        if self.spec.format == "coco" and part.labels:
            file, index, wanted = self._layout.find(part.labels), NameIndex(paths), set(picked)
            listed = {index.require(name, file): found for name, found in read_coco(file, self._classes).items()}
            return [Picture(path, open_image(path).shape, listed[path]) for path in sorted(wanted & set(listed))]

        folders = self._layout.label_folders(part, picked)
        files = {
            folder: list_files(folder, (".xml" if self.spec.format == "voc" else ".txt",)) for folder in set(folders)
        }
        indices = {folder: NameIndex(found) for folder, found in files.items()}
        reader = _FILE_PER_PICTURE.get(self.spec.format)
        pictures, owners = [], {}
        for path, folder in zip(picked, folders, strict=True):
            shape, objects = open_image(path).shape, Annotation.of()
            if part.labels:
                labels = indices[folder].matching(path)
            else:
                labels = indices[folder].matching(folder / path.name)
                labels = labels if labels and labels.parent == folder else None
            if reader and labels:
                if owners.setdefault(labels, path) != path:
                    raise UserError(f"{labels} could belong to either {owners[labels]} or {path}. Rename one.")
                objects = reader(labels, self._classes, shape)
            else:
                remarks["pictures with no label file, taken as background"] += 1
            pictures.append(Picture(path, shape, objects))
        return pictures

    def _cleaned(self, picture: Picture, remarks: Counter[str]) -> Picture:
        objects = picture.objects
        solid = np.flatnonzero(objects.areas() > 1e-6)
        # Reversed, so that the first of equal rows is the one that stays.
        distinct = {(objects.classes[row], objects.corners[row].tobytes()): row for row in solid[::-1]}
        remarks["boxes with no area, dropped"] += len(objects) - len(solid)
        remarks["duplicate boxes, dropped"] += len(solid) - len(distinct)
        objects = objects[np.array(sorted(distinct.values()), int)]
        return replace(picture, objects=objects.as_rectangles() if self.spec.rectangles else objects)
