"""COCO JSON, with outlines or only boxes."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from rsyolo.errors import UserError
from rsyolo.files import read_json, validated
from rsyolo.labels.annotation import REGION, Annotation, hull_corners, outline_corners
from rsyolo.labels.classes import ClassNames


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Picture(_Entry):
    id: str
    file_name: str


class _Category(_Entry):
    id: str
    name: str


class _Object(_Entry):
    image_id: str
    category_id: str
    bbox: list[FiniteFloat] | None = None
    segmentation: list[list[FiniteFloat]] | list[FiniteFloat] | dict[str, Any] | None = None
    iscrowd: bool = False
    difficult: bool = False


class _File(_Entry):
    images: list[_Picture]
    categories: list[_Category]
    annotations: list[_Object] = Field(default_factory=list)


def _corners(entry: _Object, where: str) -> list[float]:
    parts = entry.segmentation if isinstance(entry.segmentation, list) else []  # a mask's box stands in for it
    outline = [value for part in parts for value in (part if isinstance(part, list) else [part])]
    if len(outline) >= 6 and len(outline) % 2 == 0:
        return outline_corners(outline)
    if outline or len(entry.bbox or ()) != 4 or not entry.bbox:
        raise UserError(f"{where}: expected an outline of three or more points, or a bbox of [x, y, width, height].")
    left, top, width, height = entry.bbox
    return hull_corners(left, top, left + width, top + height)


def read_coco(path: Path, classes: ClassNames) -> dict[str, Annotation]:
    """By file name, the objects of every picture that the file lists. A crowd is a region to ignore."""
    content = validated(_File, read_json(path), path)
    names = {category.id: category.name for category in content.categories}
    if classes.growing:
        for name in names.values():
            classes.index(name, str(path))
    files = {picture.id: picture.file_name.replace("\\", "/") for picture in content.images}
    if len(files) < len(content.images):
        raise UserError(f"{path}: two of its images have the same id.")
    found: dict[str, list[tuple[list[float], int, bool]]] = {name: [] for name in files.values()}
    for number, entry in enumerate(content.annotations):
        where = f"{path}, annotation {number}"
        if entry.image_id not in files or entry.category_id not in names:
            raise UserError(f"{where}: image {entry.image_id} or category {entry.category_id} is not in the file.")
        index = REGION if entry.iscrowd else classes.index(names[entry.category_id], where)
        found[files[entry.image_id]].append((_corners(entry, where), index, entry.difficult))
    return {name: Annotation.of(*zip(*entries, strict=True)) for name, entries in found.items()}
