"""Objects as polygons on the ground, with their true sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from rsyolo.imagery.georeference import Georeference, east_north
from rsyolo.labels.annotation import Annotation


def attributes(objects: Annotation, names: Sequence[str], place: Georeference | None) -> dict[str, list[Any]]:
    """One column for each attribute of a feature. Without a georeference, sizes are in pixels."""
    middles = (objects.corners + objects.corners[:, [1, 2, 3, 0]]) / 2
    if place:
        middles = place.to_lonlat(middles)
    # Pixels need not be square, so which axis is the longer is known only on the ground.
    axes = east_north(middles[:, :2], middles[:, 2:]) if place else middles[:, 2:] - middles[:, :2]
    lengths = np.linalg.norm(axes, axis=2)
    unit = "m" if place else "px"
    columns = {
        "class": [names[index] for index in objects.classes],
        "class_id": objects.classes.tolist(),
        "confidence": objects.scores.round(9).tolist(),
        f"length_{unit}": lengths.max(1).round(3).tolist(),
        f"width_{unit}": lengths.min(1).round(3).tolist(),
    }
    if place:
        east, north = axes[np.arange(len(axes)), lengths.argmax(1)].T
        columns["bearing"] = (np.degrees(np.arctan2(east, north)).round(2) % 180).round(2).tolist()
    return columns


def lonlat_rings(objects: Annotation, place: Georeference) -> np.ndarray:
    """(N, 4, 2) corners. The first longitude of each is within ±180, and the others are continuous with it."""
    rings = place.to_lonlat(objects.corners)
    rings[..., 0] = np.unwrap(rings[..., 0], period=360, axis=1)
    rings[..., 0] -= 360 * np.round(rings[:, :1, 0] / 360)
    return rings


def cut_at_antimeridian(ring: np.ndarray) -> list[np.ndarray]:
    """The closed, counter-clockwise parts of a ring that runs past ±180."""
    parts = []
    for turn in (-360, 0, 360):
        inside = shapely.clip_by_rect(shapely.Polygon(np.add(ring, (turn, 0))), -180, -90, 180, 90)
        parts += [
            shapely.get_coordinates(shapely.orient_polygons(part)) for part in shapely.get_parts(inside) if part.area
        ]
    return parts
