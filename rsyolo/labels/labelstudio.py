"""Label Studio's JSON export."""

import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, FiniteFloat

from rsyolo.errors import UserError
from rsyolo.files import read_json, validated
from rsyolo.imagery import SUFFIXES
from rsyolo.labels.annotation import box_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, by_picture, collect, shapeless

# What Label Studio puts before the name of an uploaded file.
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_AREAS = ("rectangle", "polygon", "ellipse")


def as_uploaded(name: str) -> str:
    """A file's name with odd characters dropped or replaced, as Label Studio does to an upload's."""
    return re.sub(r"[^-\w.]", "", name.strip().replace(" ", "_")).casefold()


class _Value(BaseModel, extra="allow"):
    """Positions are percentages of the picture's width and height."""

    x: FiniteFloat = 0
    y: FiniteFloat = 0
    width: FiniteFloat = 0
    height: FiniteFloat = 0
    radiusX: FiniteFloat = 0
    radiusY: FiniteFloat = 0
    rotation: FiniteFloat = 0
    points: list[tuple[FiniteFloat, FiniteFloat]] = []


class _Result(BaseModel):
    id: Any = None
    type: str
    original_width: FiniteFloat | None = None
    original_height: FiniteFloat | None = None
    value: _Value = _Value()

    def label(self) -> str | None:
        given = (self.value.model_extra or {}).get(self.type) if self.type.endswith("labels") else None
        return str(given[0]) if given and isinstance(given, list) else None


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


class _File(BaseModel):
    tasks: list[_Task]


def _corners(result: _Result, where: str) -> list[float]:
    if not (result.original_width and result.original_height):
        raise UserError(f"{where}: original_width and original_height are missing.")
    value, across, down = result.value, result.original_width / 100, result.original_height / 100
    if result.type.startswith("polygon"):
        return [part for x, y in value.points for part in (x * across, y * down)]
    x, y, angle = value.x * across, value.y * down, math.radians(value.rotation)
    if result.type.startswith("ellipse"):
        return box_corners(x, y, 2 * value.radiusX * across, 2 * value.radiusY * down, angle)
    # A rectangle turns about its first corner, and only in pixels is that a rotation.
    w, h, cos, sin = value.width * across, value.height * down, math.cos(angle), math.sin(angle)
    return box_corners(x + (w * cos - h * sin) / 2, y + (w * sin + h * cos) / 2, w, h, angle)


def _picture(task: _Task, where: str) -> str:
    values = [task.data.get("image"), *task.data.values()]
    paths = [unquote(value).replace("\\", "/") for value in values if isinstance(value, str)]
    # Local storage gives `/data/local-files/?d=PATH`, and a bucket gives `URL?signature`.
    names = [path.partition("?d=")[2] or path.partition("?")[0] for path in paths]
    if not (name := next((name for name in names if name.lower().endswith(SUFFIXES)), names[0] if names else "")):
        raise UserError(f"{where}: its data names no picture.")
    return name


def read_labelstudio(path: Path, classes: ClassNames) -> dict[str, list[Entry]]:
    """By file name, the objects of each annotated task. Of several annotations, the ground truth or else the last."""
    pictures, shapes, tasks = [], [], read_json(path)
    if isinstance(tasks, list) and any(isinstance(task, dict) and "annotation_id" in task for task in tasks[:1]):
        raise UserError(f"{path} is a JSON-MIN export. Export the project from Label Studio as JSON.")
    for number, task in enumerate(validated(_File, {"tasks": tasks}, path).tasks, 1):
        done = sorted((one for one in task.annotations if not one.was_cancelled), key=lambda one: one.ground_truth)
        if done:
            pictures.append(_picture(task, f"{path}, task {number}"))
            # With a separate Labels tag, a shape and its label are two results with one id.
            labels = {result.id: result.label() for result in done[-1].result if result.type == "labels"}
            shapes += [
                (pictures[-1], f"{path}, task {number}, result {n}", (result, result.label() or labels.get(result.id)))
                for n, result in enumerate(done[-1].result, 1)
                if result.type.startswith((*_AREAS, "keypoint", "brush"))
            ]

    def parse(where: str, item: tuple[_Result, str | None]) -> Entry:
        result, label = item
        if result.type.startswith("brush"):
            raise UserError(f"{where}: brush masks cannot be read. Export the project as COCO.")
        if not result.type.startswith(_AREAS):
            return shapeless(where)
        corners, kind = _corners(result, where), classes.index(label, where) if label else classes.only(where)
        return Entry(where, corners, kind, canvas=(result.original_height or 0, result.original_width or 0))

    return by_picture(pictures, (owner for owner, _, _ in shapes), collect((shape[1:] for shape in shapes), parse))
