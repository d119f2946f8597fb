"""Where a picture's pixels are on the ground."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# WGS 84.
_RADIUS, _ECCENTRICITY2 = 6378137.0, 6.69437999014e-3
LONLAT = "OGC:CRS84"


def reproject(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """(..., 2) x and y from one CRS to another."""
    from rasterio.warp import transform

    flat = points.reshape(-1, 2)
    return (
        np.transpose(transform(source, target, flat[:, 0], flat[:, 1])).reshape(points.shape) if len(flat) else points
    )


def _in_space(lonlat: np.ndarray) -> np.ndarray:
    """(..., 3) metres from the Earth's centre."""
    lon, lat = np.moveaxis(np.radians(lonlat), -1, 0)
    radius = _RADIUS / np.sqrt(1 - _ECCENTRICITY2 * np.sin(lat) ** 2)
    parts = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), (1 - _ECCENTRICITY2) * np.sin(lat)
    return radius[..., None] * np.stack(parts, -1)


def east_north(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """(..., 2) true metres east and north from one longitude and latitude to another that is near it."""
    start, end = _in_space(start), _in_space(end)
    up = (start + end) * (1, 1, 1 / (1 - _ECCENTRICITY2))
    up /= np.linalg.norm(up, axis=-1, keepdims=True)
    lon = np.arctan2(up[..., 1], up[..., 0])
    east = np.stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)], -1)
    return np.stack([((end - start) * axis).sum(-1) for axis in (east, np.cross(up, east))], -1)


@dataclass(frozen=True)
class Georeference:
    """An affine `transform` `(a, b, c, d, e, f)` from pixels to the `crs`, given as WKT, for a picture of `shape`."""

    transform: tuple[float, ...]
    crs: str
    shape: tuple[int, int]

    @property
    def _matrix(self) -> np.ndarray:
        return np.reshape(self.transform, (2, 3))

    def to_map(self, pixels: np.ndarray) -> np.ndarray:
        return pixels @ self._matrix[:, :2].T + self._matrix[:, 2]

    def to_lonlat(self, pixels: np.ndarray) -> np.ndarray:
        """Longitudes may pass 180 if the picture's own CRS does."""
        return reproject(self.to_map(pixels), self.crs, LONLAT)

    def map_bounds(self) -> np.ndarray:
        """(N, 4) west, south, east and north of the picture. In degrees, it also lies a whole turn to either side."""
        corners = self.to_map(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * self.shape[::-1])
        turns = np.array([0, -360, 360] if self.crs.startswith("GEOG") else [0])
        return np.r_[corners.min(0), corners.max(0)] + np.outer(turns, (1, 0, 1, 0))

    def from_map(self, own: np.ndarray) -> np.ndarray:
        if self.crs.startswith("GEOG"):  # a picture may run on past 180°
            middle = self.to_map(np.array(self.shape[::-1]) / 2)[0]
            own = own - np.round((own[..., :1] - middle) / 360) * (360, 0)
        return (own - self._matrix[:, 2]) @ np.linalg.inv(self._matrix[:, :2]).T

    @cached_property
    def gsd(self) -> float:
        """The side, in true metres, of a square with the area of the middle pixel."""
        middle, *steps = self.to_lonlat(np.array(self.shape[::-1]) / 2 + np.array([[0, 0], [1, 0], [0, 1]]))
        return float(abs(np.linalg.det(east_north(middle, np.array(steps)))) ** 0.5)
