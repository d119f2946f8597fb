"""Labelme's and X-AnyLabeling's JSON, one file for each picture."""

import base64
import math
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat

from rsyolo.errors import UserError
from rsyolo.files import read_json, validated
from rsyolo.labels.annotation import box_corners, hull_corners, mask_outline
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, collect, shapeless


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = None
    difficult: bool = False
    mask: str | None = None


class _File(BaseModel):
    shapes: list[_Shape]
    imageHeight: int | None = None
    imageWidth: int | None = None


def _corners(shape: _Shape, where: str) -> list[float]:
    flat = [value for point in shape.points for value in point]
    if len(flat) >= 6:
        return flat
    if len(flat) != 4:
        raise UserError(f"{where}: a {shape.shape_type or 'polygon'} cannot have {len(shape.points)} points.")
    if shape.shape_type == "circle":
        side = 2 * math.dist(*shape.points)
        return box_corners(*shape.points[0], side, side, 0)
    if shape.mask:
        try:
            return mask_outline(
                cv2.imdecode(np.frombuffer(base64.b64decode(shape.mask), np.uint8), 0) > 0, *shape.points[0]
            )
        except (ValueError, TypeError, cv2.error):
            raise UserError(f"{where}: its mask is not a picture.") from None
    return hull_corners(*flat) if shape.shape_type in ("rectangle", "mask") else flat * 2


def read_labelme(path: Path, classes: ClassNames, shape: tuple[int, int] | None = None) -> list[Entry]:
    def parse(where: str, one: _Shape) -> Entry:
        if one.shape_type in ("point", "points", "line", "linestrip"):
            return shapeless(where)
        return Entry(where, _corners(one, where), classes.index(one.label, where), one.difficult, canvas=canvas)

    content = validated(_File, read_json(path), path)
    canvas = (content.imageHeight, content.imageWidth) if content.imageHeight and content.imageWidth else None
    return collect(((f"{path}, shape {number}", one) for number, one in enumerate(content.shapes, 1)), parse)
