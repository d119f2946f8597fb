"""Any tool's detection files, read for the pictures of a split."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rsyolo import labels
from rsyolo.data.dataset import Dataset
from rsyolo.data.layout import NameIndex
from rsyolo.data.pictures import Split
from rsyolo.errors import UserError
from rsyolo.files import read_text, unique_names
from rsyolo.imagery import list_files, open_image
from rsyolo.labels import Annotation, ClassNames, Entry, annotation_of
from rsyolo.labels.dota import TASK_FILE

# Files that our runs and stock's leave beside detections.
_NOT_DETECTIONS = ("metrics.json", "classes.txt", "classes.detections.txt")


@dataclass(frozen=True)
class DetectionFiles:
    """The `files` of one `kind`: "Task1", "Task2", "GeoJSON", "COCO" or "YOLO"."""

    kind: str
    files: list[Path]

    @classmethod
    def at(cls, source: Path) -> "DetectionFiles":
        """A file, or what a folder holds. Of several kinds in one folder, the first in the order above."""
        if not source.exists():
            raise UserError(f"{source}: no such file or folder.")
        files = list_files(source, (".txt", ".json", ".geojson")) if source.is_dir() else [source]
        kinds = defaultdict(list)
        for file in (file for file in files if file.name.lower() not in _NOT_DETECTIONS):
            task = TASK_FILE.fullmatch(file.name)
            by_suffix = {".geojson": "GeoJSON", ".json": "COCO", ".txt": "YOLO"}.get(file.suffix.lower())
            kinds[f"Task{task[1]}" if task else by_suffix].append(file)
        for kind in ("Task1", "Task2", "GeoJSON", "COCO", "YOLO"):
            if len({file.parent for file in kinds[kind]}) > 1 and kind != "YOLO" and kind != "GeoJSON":
                raise UserError(
                    f"{source} has {kind} files in several folders. Name one, such as {kinds[kind][0].parent}."
                )
            if kinds[kind]:
                return cls(kind, kinds[kind])
        raise UserError(f"{source}: expected Task1_*.txt, Task2_*.txt, COCO .json, .geojson or YOLO .txt detections.")

    @staticmethod
    def _renumbered(file: Path, classes: ClassNames, shape: tuple[int, int]) -> list[Entry]:
        """YOLO rows. A `classes.txt` beside them says what their numbers mean, and otherwise the dataset's names do."""
        own, listing = ClassNames(classes.names, origin=classes.origin), file.with_name("classes.txt")
        if listing.exists():
            own = ClassNames(read_text(listing).strip().splitlines(), origin=str(listing))
        entries = labels.read_yolo(file, own, shape, scored=True)
        return [entry._replace(kind=classes.index(own.names[entry.kind], entry.where)) for entry in entries]

    def read(self, dataset: Dataset, split: Split) -> list[Annotation]:
        """The detections of each picture, in the split's order. An unknown picture or class is an error."""
        pictures = split.pictures
        classes = ClassNames(dataset.names, dataset.spec.ignore, dataset.file.name, dataset.spec.aliases)
        stems = unique_names([picture.path.stem for picture in pictures])
        index = NameIndex([picture.path for picture in pictures])
        numbers = {picture.path: number for number, picture in enumerate(pictures)}
        # COCO results turn a name like 000123 into a number.
        by_name = {stem.lstrip("0"): n for n, stem in enumerate(stems) if self.kind == "COCO" and stem.isdecimal()}
        by_name |= {stem: number for number, stem in enumerate(stems)}

        def number_of(name: str, where: str | Path) -> int:
            own = by_name.get(name, by_name.get(Path(name).stem) if self.kind == "COCO" else None)
            return numbers[index.require(name, where, f"the {split.name} split")] if own is None else own

        found: list[list[Entry]] = [[] for _ in pictures]
        if self.kind in ("GeoJSON", "YOLO"):
            for file in self.files:
                number = number_of(file.stem, file)
                picture = pictures[number]
                if self.kind == "YOLO":
                    found[number] += self._renumbered(file, classes, picture.shape)
                else:
                    layer = labels.read_layer(file)
                    pixels = layer.in_pixels(open_image(picture.path).georeference if layer.crs else None, picture.path)
                    found[number] += labels.read_vector(
                        layer, pixels, np.arange(len(pixels)), classes, None, scored=True
                    )
        else:
            coco = pictures[0].labels if dataset.spec.format == "coco" else None
            parts = (labels.read_coco_detections(file, classes, coco) for file in self.files)
            for part in parts if self.kind == "COCO" else [labels.read_dota_detections(self.files, classes)]:
                for name, entries in part.items():
                    found[number_of(name, entries[0].where)] += entries
        return [objects[objects.classes >= 0] for objects in map(annotation_of, found)]
