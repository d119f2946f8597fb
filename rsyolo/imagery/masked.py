"""A picture of which only a part may be seen."""

import cv2
import numpy as np
import shapely

from rsyolo.imagery.base import Image, Window
from rsyolo.imagery.framing import PADDING
from rsyolo.imagery.georeference import Georeference


def outside(area: shapely.Geometry, window: Window, size: tuple[int, int]) -> np.ndarray:
    """Which pixels of `window`, drawn at the width and height `size`, have their centres outside `area`."""
    from rasterio import Affine
    from rasterio.features import geometry_mask

    part = shapely.clip_by_rect(area, window.left, window.top, window.right, window.bottom)
    if part.is_empty:
        return np.ones(size[::-1], bool)
    across, down = np.divide(window.size, size)
    return geometry_mask([part], size[::-1], Affine(across, 0, window.left, 0, down, window.top))


class Masked(Image):
    """`image`, with padding everywhere outside `area`, which is in its pixels."""

    def __init__(self, image: Image, area: shapely.Geometry) -> None:
        self._image, self._area = image, area
        self.path, self.shape, self.tags = image.path, image.shape, image.tags
        shapely.prepare(area)

    @property
    def georeference(self) -> Georeference | None:
        return self._image.georeference

    def close(self) -> None:
        self._image.close()

    def _pixels(self, window: Window, scale: float) -> np.ndarray:
        frame = shapely.box(window.left, window.top, window.right, window.bottom)
        if not self._area.intersects(frame):
            channels = self._image.read(Window(0, 0, 1, 1)).shape[2]
            return np.full((*window.scaled_size(scale)[::-1], channels), PADDING, np.uint8)
        pixels = self._image.read(window, min(scale, 1))
        if self._area.covers(frame):
            return pixels
        hidden = outside(self._area, window, pixels.shape[1::-1])
        if scale < 1:  # shrinking has mixed the pixels along the edge
            hidden = cv2.dilate(hidden.view(np.uint8), None).view(bool)
        return np.where(hidden[..., None], np.uint8(PADDING), pixels)
