"""A dataset's pictures with their objects, and its splits."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import shapely

from rsyolo.imagery import Image, Masked, Radiometry, open_cached
from rsyolo.labels import REGION, Annotation

_SAMPLE = 4096  # bytes


@dataclass(frozen=True)
class Picture:
    """A picture's file and objects.

    Attributes:
        shape: Height and width, or zeros if only its labels are at hand.
        labels: The file that its objects came from.
        area: In pixels, where the labels are complete. None is everywhere.
    """

    path: Path
    shape: tuple[int, int]
    objects: Annotation
    labels: Path | None = None
    area: shapely.Geometry | None = None

    def open(self, radiometry: Radiometry, cache_from: float = np.inf) -> Image:
        """Its pixels, of which only those inside `area` show."""
        image = open_cached(self.path, radiometry, cache_from)
        return image if self.area is None else Masked(image, self.area)

    def fingerprint(self) -> str:
        """The same for a copy of the file under any name, and different for another part of one scene."""
        size = self.path.stat().st_size
        digest = hashlib.blake2b(str(size).encode() + (b"" if self.area is None else self.area.wkb), digest_size=6)
        with self.path.open("rb") as file:
            for start in range(0, size, max(size // 4, 1)):
                file.seek(start)
                digest.update(file.read(_SAMPLE))
        return digest.hexdigest()


@dataclass(frozen=True)
class Split:
    """Pictures, and what a user should hear about them.

    Attributes:
        remarks: For each kind of thing that was seen, such as a dropped box, where it was seen.
        notes: Whole sentences.
    """

    name: str
    pictures: list[Picture]
    remarks: dict[str, list[str]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def class_counts(self) -> Counter[int]:
        classes = np.concatenate([np.zeros(0, int), *(picture.objects.classes for picture in self.pictures)])
        return Counter(dict(enumerate(np.bincount(classes[classes >= 0]).tolist())))

    def object_count(self) -> int:
        return self.class_counts().total()

    def describe(self) -> str:
        remarks = "".join(f"; {what}: {len(places):,}" for what, places in self.remarks.items() if places)
        line = f"{self.name}: {len(self.pictures):,} pictures, {self.object_count():,} objects{remarks}"
        return "\n".join([line, *self.notes])

    def renumbered(self, numbers: list[int | None]) -> "Split":
        """With class `i` changed to `numbers[i]`. Objects whose new class is None are left out."""
        if numbers == list(range(len(numbers))):
            return self
        dropped = REGION - 1
        table = np.array([dropped if number is None else number for number in numbers] + [REGION])
        pictures = []
        for picture in self.pictures:
            classes = table[picture.objects.classes]
            pictures.append(replace(picture, objects=replace(picture.objects, classes=classes)[classes != dropped]))
        return replace(self, pictures=pictures)
