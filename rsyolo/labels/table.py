"""Objects as the rows of a CSV file."""

import csv
import io
import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from rsyolo.errors import UserError
from rsyolo.files import read_text
from rsyolo.imagery.georeference import Georeference
from rsyolo.labels.annotation import Annotation, box_corners, hull_corners, sized_corners
from rsyolo.labels.classes import ClassNames
from rsyolo.labels.entries import Entry, by_picture, collect
from rsyolo.labels.ground import attributes, lonlat_rings
from rsyolo.labels.rows import is_set, numbers

CORNER_COLUMNS = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
_LONGEST_TITLE = 20  # lines above the header
# Column names count without their case, spaces, hyphens and underscores. `x,y,width,height` and `angle` are not
# here, because tools disagree about what they mean.
_SPELLINGS = {
    "picture": ("image", "imagepath", "imagename", "filename", "file", "imageid"),
    "kind": ("class", "classname", "label", "category", "name", "type", "classid", "categoryid"),
    "w": ("w", "width"),
    "h": ("h", "height"),
}


def _in_degrees(x: float, y: float, w: float, h: float, angle: float) -> list[float]:
    return box_corners(x, y, w, h, math.radians(angle))


_GEOMETRIES: dict[tuple[str, ...], Callable[..., list[float]]] = {
    tuple(CORNER_COLUMNS): lambda *corners: list(corners),
    ("cx", "cy", "w", "h", "degrees"): _in_degrees,
    ("cx", "cy", "w", "h", "radians"): box_corners,
    ("xmin", "ymin", "xmax", "ymax"): hull_corners,
    ("x1", "y1", "x2", "y2"): hull_corners,
    ("cx", "cy", "w", "h"): partial(box_corners, angle=0),
    ("left", "top", "w", "h"): sized_corners,
}


def inert(value: Any) -> Any:
    """A spreadsheet would run text that begins as a formula does."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value


def to_csv(
    objects: Annotation,
    names: Sequence[str],
    place: Georeference | None,
    constants: dict[str, Any],
    ids: list[int] | None = None,
    header: bool = True,
) -> str:
    """The `constants`, and each object's track, attributes, centre on the ground, and corners in pixels."""
    columns = {name: [value] * len(objects) for name, value in constants.items()}
    columns |= ({} if ids is None else {"track_id": ids}) | attributes(objects, names, place)
    if place:
        lon, lat = lonlat_rings(objects, place).mean(1).T
        columns |= {"longitude": ((lon + 180) % 360 - 180).round(8).tolist(), "latitude": lat.round(8).tolist()}
    columns |= zip(CORNER_COLUMNS, objects.corners.reshape(-1, 8).round(3).T.tolist(), strict=True)
    text = io.StringIO()
    rows = ([inert(value) for value in row] for row in zip(*columns.values(), strict=True))
    csv.writer(text).writerows([*[list(columns)] * header, *rows])
    return text.getvalue()


def _header(fields: list[str]) -> tuple[dict[str, int], tuple[str, ...]] | None:
    """The column of each key, and the keys of the geometry, if `fields` are a header that has both."""
    columns = {re.sub(r"[\s_-]", "", field).lower(): index for index, field in reversed(list(enumerate(fields)))}
    for key, spellings in _SPELLINGS.items():
        if spelling := next((spelling for spelling in spellings if spelling in columns), None):
            columns[key] = columns[spelling]
    geometry = next((keys for keys in _GEOMETRIES if set(keys) <= set(columns)), None)
    return (columns, geometry) if geometry and "picture" in columns else None


def read_csv(path: Path, classes: ClassNames) -> dict[str, list[Entry]]:
    """By file name, the boxes of a table with a header. A row with a picture and no box marks it as background."""
    lines = read_text(path).splitlines(keepends=True)
    candidates = ((start, mark) for start in range(min(len(lines), _LONGEST_TITLE)) for mark in ",;\t|")
    headers = ((start, mark, _header(lines[start].replace('"', "").split(mark))) for start, mark in candidates)
    start, mark, header = next((found for found in headers if found[2]), (0, "", None))
    if not header:
        shapes = "; ".join(",".join(keys) for keys in _GEOMETRIES)
        raise UserError(f"{path}: expected a header row with a column `image`, and one of these sets: {shapes}.")
    (columns, geometry), pictures, owners = header, [], []
    if len(geometry) == 4 and (turns := {"angle", "rotation", "theta", "degrees", "radians"} & set(columns)):
        raise UserError(f'{path}: "{turns.pop()}" is ambiguous. Give a rotated box as cx,cy,w,h,degrees, clockwise.')

    def cell(fields: list[str], key: str) -> str:
        text = fields[columns[key]].strip() if columns.get(key, len(fields)) < len(fields) else ""
        return text[1:] if text[:1] == "'" and inert(text[1:]) == text else text

    def parse(where: str, fields: list[str]) -> Entry:
        if not cell(fields, "picture"):
            raise UserError(f"{where}: it names no picture.")
        owners.append(cell(fields, "picture").replace("\\", "/"))
        corners = _GEOMETRIES[geometry](*numbers([cell(fields, key) for key in geometry], where))
        kind = classes.index(cell(fields, "kind"), where) if "kind" in columns else classes.only(where)
        return Entry(where, corners, kind, is_set(cell(fields, "difficult")))

    reader, boxes = csv.reader(lines[start + 1 :], delimiter=mark, skipinitialspace=True), []
    try:
        for fields in reader:
            if any(cell(fields, key) for key in geometry):
                boxes.append((f"{path}, line {start + 1 + reader.line_num}", fields))
            elif cell(fields, "picture") and not fields[0].startswith("#"):
                pictures.append(cell(fields, "picture").replace("\\", "/"))
    except csv.Error as error:
        raise UserError(f"{path}, line {start + 1 + reader.line_num}: {error}.") from None
    entries = collect(boxes, parse)
    return by_picture(pictures, owners, entries)
