"""COCO JSON, with outlines or only boxes, as labels or as detections."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, FiniteFloat

from rsyolo.errors import UserError
from rsyolo.files import read_json, validated
from rsyolo.labels.annotation import REGION, Annotation, turned_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, by_picture, collect
from rsyolo.labels.rows import numbers


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Picture(_Record):
    id: str
    file_name: str
    height: float | None = None
    width: float | None = None


class _Category(_Record):
    id: str
    name: str


class _Object(_Record):
    image_id: str
    category_id: str
    bbox: list[FiniteFloat] | None = None
    segmentation: list[list[FiniteFloat]] | list[FiniteFloat] | dict[str, Any] | None = None
    iscrowd: bool | None = None
    difficult: bool | None = None
    attributes: Any = None
    score: FiniteFloat | None = None
    # Stock's `save_json` adds these two.
    poly: list[FiniteFloat] | None = None
    file_name: str | None = None


class _File(_Record):
    images: list[_Picture]
    categories: list[_Category]
    annotations: list[_Object] = []


def _corners(entry: _Object, where: str) -> list[float]:
    parts = entry.segmentation if isinstance(entry.segmentation, list) else []  # a mask's box stands in for it
    outline = entry.poly or [value for part in parts for value in (part if isinstance(part, list) else [part])]
    if len(outline) >= 6 and len(outline) % 2 == 0:
        return outline
    if len(outline) >= 6 or not entry.bbox or len(entry.bbox) != 4:
        raise UserError(f"{where}: expected an outline of three or more points, or a bbox of [x, y, width, height].")
    left, top, width, height = entry.bbox
    rotation = entry.attributes.get("rotation") if isinstance(entry.attributes, dict) else None  # from CVAT
    return turned_corners(left, top, left + width, top + height, numbers([str(rotation or 0)], where)[0])


def _entries(content: _File, path: Path, classes: ClassNames, scored: bool) -> dict[str, list[Entry]]:
    names = {category.id: category.name for category in content.categories}
    files = {picture.id: picture.file_name.replace("\\", "/") for picture in content.images}
    if len(files) < len(content.images):
        raise UserError(f"{path}: two of its images have the same id.")
    sizes = {one.id: (one.height, one.width) for one in content.images if one.height and one.width}
    owners = []

    def parse(where: str, entry: _Object) -> Entry:
        # A bare list of detections on a dataset that is not COCO can only call a picture by its name.
        owner = entry.file_name or files.get(entry.image_id, None if files or not scored else entry.image_id)
        if owner is None or entry.category_id not in names:
            raise UserError(f"{where}: image {entry.image_id} or category {entry.category_id} is not known.")
        if scored and entry.score is None:
            raise UserError(f"{where}: a detection needs a score.")
        owners.append(owner)
        kind = REGION if entry.iscrowd else classes.index(names[entry.category_id], where)
        score = 1 if entry.score is None else entry.score
        return Entry(where, _corners(entry, where), kind, bool(entry.difficult), score, sizes.get(entry.image_id))

    entries = collect(((f"{path}, annotation {n}", entry) for n, entry in enumerate(content.annotations)), parse)
    return by_picture(() if scored else files.values(), owners, entries)


def read_coco(path: Path, classes: ClassNames) -> dict[str, list[Entry]]:
    """By file name, the objects of every picture that the file lists. A crowd is a region to ignore."""
    content = validated(_File, read_json(path), path)
    for category in content.categories if classes.growing else ():
        classes.index(category.name, str(path))
    return _entries(content, path, classes, scored=False)


def read_coco_detections(path: Path, classes: ClassNames, labels: Path | None) -> dict[str, list[Entry]]:
    """A whole COCO file with scores, or a bare list of results.

    A list's ids are those of the COCO file `labels`. Without one, images go by name and classes count from 1.
    """
    content = read_json(path)
    if isinstance(content, list):
        numbered = [{"id": number, "name": name} for number, name in enumerate(classes.names, 1)]
        content = (read_json(labels) if labels else {"images": [], "categories": numbered}) | {"annotations": content}
    return _entries(validated(_File, content, path), path, classes, scored=True)


def to_coco(
    pictures: Sequence[tuple[str, tuple[int, int], Annotation]], names: Sequence[str], scores: bool = False
) -> dict[str, Any]:
    """From each picture's file name, height and width, and objects. A region to ignore becomes a crowd."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (file_name, (height, width), objects) in enumerate(pictures, 1):
        images.append({"id": number, "file_name": file_name, "width": width, "height": height})
        for row, (corners, area) in enumerate(zip(objects.corners.round(4), objects.areas().tolist(), strict=True)):
            kind = int(objects.classes[row])
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": max(kind, 0) + 1,
                    "bbox": [*corners.min(0).tolist(), *(corners.max(0) - corners.min(0)).round(4).tolist()],
                    "segmentation": [corners.ravel().tolist()],
                    "area": round(area, 2),
                    "iscrowd": int(kind == REGION),
                }
                | ({"score": float(objects.scores[row])} if scores else {"difficult": int(objects.difficult[row])})
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    return {"info": {}, "images": images, "categories": categories, "annotations": annotations}
