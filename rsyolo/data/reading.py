"""From one part of a dataset YAML to pictures with their objects."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import shapely

from rsyolo import labels
from rsyolo.data.areas import frame_of, near_labels, within
from rsyolo.data.layout import Layout, NameIndex, is_namesakes
from rsyolo.data.pictures import Picture
from rsyolo.data.spec import Part
from rsyolo.errors import Problems, UserError
from rsyolo.files import read_bytes
from rsyolo.imagery import list_files, open_image
from rsyolo.imagery.photo import Photo
from rsyolo.labels import REGION, ClassNames, Entry, annotation_of
from rsyolo.labels.labelstudio import UPLOAD_PREFIX, as_uploaded
from rsyolo.labels.vector import VECTOR_SUFFIXES, Layer

_FILE_PER_PICTURE: dict[str, tuple[str, Callable[[Path, ClassNames, tuple[int, int]], list[Entry]]]] = {
    "dota": (".txt", labels.read_dota),
    "yolo": (".txt", labels.read_yolo),
    "nwpu": (".txt", labels.read_nwpu),
    "visdrone": (".txt", labels.read_visdrone),
    "voc": (".xml", labels.read_voc),
    "hrsc": (".xml", labels.read_hrsc),
    "fair1m": (".xml", labels.read_fair1m),
    "labelme": (".json", labels.read_labelme),
}
_FILE_FOR_ALL: dict[str, Callable[[Path, ClassNames], dict[str, list[Entry]]]] = {
    "coco": labels.read_coco,
    "cvat": labels.read_cvat,
    "labelstudio": labels.read_labelstudio,
    "csv": labels.read_csv,
}
_ON_RASTER = 0.3
_BLANK = b" \t\r\n\xef\xbb\xbf"


@dataclass(frozen=True)
class _Raw:
    path: Path
    shape: tuple[int, int]
    entries: list[Entry]
    labels: Path | None


class PartReader:
    """Reads parts of one split. It goes on past a bad file, and keeps every problem for the end.

    Args:
        pixels: Whether the pictures must be there. Scoring another tool's detections needs only the labels.
        oriented: Whether an outline counts as its minimum-area rectangle, or as its hull.
    """

    def __init__(self, layout: Layout, classes: ClassNames, pixels: bool = True, oriented: bool = True) -> None:
        self.oriented = oriented
        self.layout, self.spec, self.classes, self.pixels = layout, layout.spec, classes, pixels
        self.remarks: dict[str, list[str]] = defaultdict(list)
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._layers: dict[tuple[Path, str | None], Layer] = {}

    def read(self, part: Part) -> list[Picture]:
        paths = self.layout.pictures(part) if self.pixels or self.layout.has_pictures(part) else None
        if self.spec.format == "vector":
            raws = self._vector(part, paths or self.layout.pictures(part))
        else:
            raws = self._listed(part, paths) if self.spec.format in _FILE_FOR_ALL else self._beside(part, paths)
        pictures = self._assembled(list(raws))
        if area := part.area or self.spec.area:
            return self._limited(pictures, self.layout.find(area))
        if self.spec.format == "vector" and part.labels:
            return self._near_labels(pictures)
        return pictures

    def _noted(self, error: UserError) -> None:
        self.problems += error.problems if isinstance(error, Problems) else [str(error)]

    def _beside(self, part: Part, paths: list[Path] | None) -> Iterator[_Raw]:
        """Formats with one label file for each picture."""
        suffix, reader = _FILE_PER_PICTURE[self.spec.format]
        every = paths or list_files(self.layout.find(part.labels or "labels"), (suffix,))
        picked = self.layout.picked(part, every)
        files, spare = self.layout.label_files(part, picked, suffix)
        if not part.names:
            self.remarks["label files with no picture"] += map(str, spare)
        for path, file in zip(picked, files, strict=True):
            try:
                shape = open_image(path).shape if paths else (0, 0)
                if not file:
                    self.remarks["pictures with no label file, taken as background"].append(str(path))
                blank = not file or (suffix != ".txt" and not read_bytes(file).strip(_BLANK))
                yield _Raw(path, shape, reader(file, self.classes, shape) if file and not blank else [], file)
            except UserError as error:
                self._noted(error)

    def _listed(self, part: Part, paths: list[Path] | None) -> Iterator[_Raw]:
        """Formats with one file for many pictures. The pictures that it lists are the part's."""
        file = self.layout.find(part.labels) if part.labels else None
        try:
            listed = _FILE_FOR_ALL[self.spec.format](file, self.classes) if file else {}
        except UserError as error:
            return self._noted(error)
        every = paths or [Path(name) for name in listed]
        index, called = NameIndex(every), dict[Path, str]()
        found: dict[Path, list[Entry]] = defaultdict(list, {} if file else {path: [] for path in every})
        uploads = NameIndex(every, as_uploaded) if self.spec.format == "labelstudio" else None
        for name, entries in listed.items():
            try:
                uploaded = uploads and not index.named(name) and uploads.named(UPLOAD_PREFIX.sub("", Path(name).name))
                path = uploaded or index.require(name, file)
                if is_namesakes(Path(name), path):
                    continue
                other = called.setdefault(path, name)
                if Path(other).parent != Path(name).parent or (uploads and other != name):
                    raise UserError(f'{file}: "{other}" and "{name}" could both mean {path}.')
                found[path] += entries
            except UserError as error:
                self._noted(error)
        picked = self.layout.picked(part, every)
        if self.spec.format != "coco":  # whose splits usually share one folder
            self.remarks["pictures that the labels do not list, left out"] += [str(p) for p in picked if p not in found]
        for path in (path for path in picked if path in found):
            try:
                yield _Raw(path, open_image(path).shape if paths else (0, 0), found[path], file)
            except UserError as error:
                self._noted(error)

    def _layer(self, path: Path, name: str | None) -> Layer:
        if (path, name) not in self._layers:
            self._layers[path, name] = labels.read_layer(path, name)
        return self._layers[path, name]

    def _vector(self, part: Part, paths: list[Path]) -> Iterator[_Raw]:
        """One layer over all the rasters, or a folder with a file for each."""
        picked = self.layout.picked(part, paths)
        source = self.layout.find(part.labels) if part.labels else None
        index = NameIndex(list_files(source, VECTOR_SUFFIXES)) if source and source.is_dir() else None
        placed: dict[Path, set[int]] = defaultdict(set)
        for path in picked:
            try:
                image, file, entries = open_image(path), index.matching(path) if index else source, []
                if file:
                    layer = self._layer(file, part.layer or self.spec.layer)
                    rows, pixels = layer.on(image)
                    placed[file].update(rows.tolist())
                    field = part.class_field or self.spec.class_field
                    entries = labels.read_vector(layer, pixels, rows, self.classes, field)
                    # A layer runs on over other rasters, and what barely touches this one cannot be found in it.
                    hulls = shapely.convex_hull(pixels)
                    slight = shapely.area(
                        shapely.intersection(hulls, frame_of(image.shape))
                    ) < _ON_RASTER * shapely.area(hulls)
                    entries = [
                        one._replace(kind=REGION) if cut else one for one, cut in zip(entries, slight, strict=True)
                    ]
                yield _Raw(path, image.shape, entries, file)
            except UserError as error:
                self._noted(error)
        for file, rows_placed in placed.items():
            unplaced = sorted(
                set(range(len(self._layer(file, part.layer or self.spec.layer).geometries))) - rows_placed
            )
            self.remarks["features on none of the pictures"] += [f"{file}, feature {row + 1}" for row in unplaced]

    def _on_upright_picture(self, raw: _Raw) -> list[Entry]:
        """The size that a file states gives away a tool that ignored EXIF rotation, and a picture since resized."""
        canvas = next((entry.canvas for entry in raw.entries if entry.canvas), None) if raw.shape[0] else None
        if canvas is None or canvas == raw.shape:
            return raw.entries
        image = open_image(raw.path)
        if canvas == raw.shape[::-1] and isinstance(image, Photo) and image.is_turned:
            return [entry._replace(outline=image.upright(entry.outline)) for entry in raw.entries]
        if self.spec.format == "labelstudio":  # its positions are percentages, which hold at any size
            growth = np.divide(raw.shape, canvas)[::-1]
            return [one._replace(outline=(np.reshape(one.outline, (-1, 2)) * growth).ravel()) for one in raw.entries]
        self.remarks["pictures whose labels state another size"].append(str(raw.path))
        return raw.entries

    def _assembled(self, raws: list[_Raw]) -> list[Picture]:
        """Without boxes that are empty, repeated or off the picture. All pictures are done at once, for speed."""
        entries = [entry for raw in raws for entry in self._on_upright_picture(raw)]
        objects, counts = annotation_of(entries, self.oriented), [len(raw.entries) for raw in raws]
        owners = np.repeat(np.arange(len(raws)), counts)
        limits = np.array([raw.shape[::-1] if raw.shape[0] else (np.inf, np.inf) for raw in raws]).reshape(-1, 2)[
            owners
        ]
        low, high = objects.hulls()
        if len(entries) and (high - low).max() > 0 and high.max() <= 1.01 < limits.min() / 16:
            self.problems.append(
                f"{entries[0].where}: all coordinates are under 1, but {self.spec.format} takes pixels."
            )

        rows = np.column_stack([owners, objects.classes, objects.corners.reshape(-1, 8)])
        repeated = np.ones(len(rows), bool)
        repeated[np.unique(rows.view(f"V{rows.itemsize * 10}").ravel(), return_index=True)[1]] = False
        faults = {
            "boxes with no area, dropped": objects.areas() <= 1e-6,
            "boxes outside their picture, dropped": ((high <= 0) | (low >= limits)).any(1),
            "duplicate boxes, dropped": repeated,
        }
        kept = np.ones(len(rows), bool)
        for what, faulty in faults.items():
            self.remarks[what] += [entries[row].where for row in np.flatnonzero(faulty & kept)]
            kept &= ~faulty
        objects = objects[kept].as_rectangles() if self.spec.rectangles and self.oriented else objects[kept]
        spans = pairwise(accumulate(np.bincount(owners[kept], minlength=len(raws)).tolist(), initial=0))
        return [Picture(raw.path, raw.shape, objects[a:b], raw.labels) for raw, (a, b) in zip(raws, spans, strict=True)]

    def _limited(self, pictures: list[Picture], file: Path) -> list[Picture]:
        """Inside the polygons of `file`. A folder has a file for each picture, as for labels."""
        index, kept = NameIndex(list_files(file, VECTOR_SUFFIXES)) if file.is_dir() else None, []
        for picture in pictures:
            own = index.matching(picture.path) if index else file
            limited: Picture | None = picture
            if own:
                _, pixels = self._layer(own, self.spec.area_layer).on(open_image(picture.path))
                limited = within(picture, shapely.union_all(shapely.make_valid(pixels)))
            if limited:
                kept.append(limited)
            else:
                self.remarks["pictures outside `area`, left out"].append(str(picture.path))
        return kept

    def _near_labels(self, pictures: list[Picture]) -> list[Picture]:
        if self.spec.complete:
            return pictures
        kept = [limited for picture in pictures if (limited := within(picture, near_labels(picture.objects)))]
        used = sum((frame_of(picture.shape) if picture.area is None else picture.area).area for picture in kept)
        share = used / max(sum(frame_of(picture.shape).area for picture in pictures), 1)
        self.notes.append(
            f"There is no `area`, so only the ground near the labels is used: {share:.0%} of the pictures. "
            "If they are labelled all over, set `complete: true`."
        )
        return kept
