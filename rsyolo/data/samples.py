"""Training samples, cut from whole pictures as they are needed."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise

import numpy as np
import shapely
import torch
from torch import Tensor

from rsyolo.data.augment import Augmentation
from rsyolo.data.effects import Effects
from rsyolo.data.pictures import Picture
from rsyolo.data.placing import Placement, place_objects, place_pixels
from rsyolo.imagery import RGB, Framing, Radiometry, Window
from rsyolo.imagery.cache import LARGE


@dataclass(frozen=True)
class View:
    """A window of a picture, and the scale at which the network sees it."""

    picture: Picture
    window: Window
    scale: float


@dataclass(frozen=True)
class Draw:
    """Everything that decides one sample, so that it depends on no worker's or earlier epoch's random state."""

    view: int
    seed: tuple[int, ...]
    mosaic: bool = True


def _extent(picture: Picture) -> Window:
    return Window(0, 0, *picture.shape[::-1]) if picture.area is None else Window.around(picture.area.bounds)


def _tiles(picture: Picture, framing: Framing, scale: float) -> list[Window]:
    """Over the labelled part of the picture."""
    extent = _extent(picture)
    bounds = (
        np.array([astuple(tile) for tile in framing.tiles(extent.size[::-1], scale)]) + (extent.left, extent.top) * 2
    )
    if picture.area is not None:
        shapely.prepare(picture.area)
        bounds = bounds[shapely.intersects(picture.area, shapely.box(*(bounds + np.array([1, 1, -1, -1]) / 4).T))]
    return [Window(*row) for row in bounds.tolist()]


def plan_views(picture: Picture, framing: Framing, zoom: float = 1) -> list[View]:
    """The picture's tiles, and a further window around each object that would fit in one but that they all cut."""
    scale, limits = framing.scale(picture.shape) * zoom, picture.shape[::-1]
    windows = _tiles(picture, framing, scale)
    side = np.array(framing.tiles(picture.shape, scale)[0].size)
    corners = picture.objects.corners[picture.objects.classes >= 0].clip(0, limits)
    low, high = corners.min(1), corners.max(1)
    at_risk = ((high - low).max(1) > framing.overlap / scale) & (np.ceil(high) - np.floor(low) <= side).all(1)
    for start, end in zip(low[at_risk], high[at_risk], strict=True):
        if not any(
            w.left <= start[0] and w.top <= start[1] and end[0] <= w.right and end[1] <= w.bottom for w in windows
        ):
            corner = np.clip((np.floor(start) + np.ceil(end) - side) // 2, 0, limits - side).astype(int)
            windows.append(Window(*corner.tolist(), *(corner + side).tolist()))
    return [View(picture, window, scale) for window in windows]


class Samples(torch.utils.data.Dataset):
    """One sample for each view: 8-bit (size, size, channels), (N, 5) boxes and (N,) classes.

    Args:
        zooms: Each picture is seen at each of these multiples of its scale.
        cache_from: Photos of at least this many pixels are decoded once, into the cache.
    """

    def __init__(
        self,
        pictures: list[Picture],
        framing: Framing,
        augmentation: Augmentation,
        zooms: Sequence[float] = (1,),
        cache_from: float = LARGE,
        oriented: bool = True,
        radiometry: Radiometry = RGB,
        effects: Effects | None = None,
    ) -> None:
        self.framing, self.augmentation, self.cache_from = framing, augmentation, cache_from
        self.pictures, self.zooms, self.oriented = pictures, list(zooms), oriented
        self.radiometry, self.effects = radiometry, effects
        self.views = [view for picture in pictures for zoom in zooms for view in plan_views(picture, framing, zoom)]
        self._objects = np.array(
            [(number, row) for number, p in enumerate(pictures) for row in np.flatnonzero(p.objects.classes >= 0)], int
        ).reshape(-1, 2)
        # A class's turn comes as the square root of its count, and a picture's likewise among that class's, so
        # that neither a common class nor one crowded picture takes over.
        classes = np.concatenate([p.objects.classes[p.objects.classes >= 0] for p in pictures])
        _, group, crowd = np.unique([self._objects[:, 0], classes], axis=1, return_inverse=True, return_counts=True)
        weights = crowd[group.ravel()] ** -0.5
        weights *= np.bincount(classes, weights)[classes] ** -0.5
        self._cumulative = np.cumsum(weights)

    def __len__(self) -> int:
        return len(self.views)

    def object_sizes(self) -> Tensor:
        """(N, 2) widths and heights of the objects' hulls as the network sees them, at each zoom."""
        sizes = [
            np.ptp(picture.objects.corners[picture.objects.classes >= 0], axis=1)
            * self.framing.scale(picture.shape)
            * zoom
            for picture in self.pictures
            for zoom in self.zooms
        ]
        return torch.from_numpy(np.concatenate(sizes)).float()

    def __getitem__(self, draw: Draw) -> tuple[Tensor, Tensor, Tensor]:
        rng, size = np.random.default_rng(draw.seed), self.framing.size
        view = self.views[draw.view]
        if draw.mosaic and rng.random() < self.augmentation.mosaic:
            columns, rows = ([0, round(split * size), size] for split in rng.uniform(0.3, 0.7, 2))
            cells = [
                Window(left, top, right, bottom) for top, bottom in pairwise(rows) for left, right in pairwise(columns)
            ]
            views = [view, *(self.views[index] for index in rng.integers(len(self), size=3))]
            pieces = [self._quarter(view, cell, rng) for view, cell in zip(views, cells, strict=True)]
        else:
            pieces = [self._whole(view, rng)]

        canvas = np.empty((size, size, self.radiometry.channels), np.uint8)
        placed = []
        for picture, placement in pieces:
            cell = placement.cell
            pixels = place_pixels(picture.open(self.radiometry, self.cache_from), placement)
            canvas[cell.top : cell.bottom, cell.left : cell.right] = self.augmentation.recolour(pixels, rng)
            placed.append(place_objects(picture.objects, placement, self.framing.overlap, self.oriented))
        if self.effects:
            canvas = np.ascontiguousarray(self.effects(canvas, rng))
        boxes, classes = zip(*placed, strict=True)
        return torch.from_numpy(canvas), torch.cat(boxes), torch.cat(classes)

    def _placement(self, cell: Window, scale: float, rng: np.random.Generator) -> Placement:
        matrix = self.augmentation.draw_turn(rng) * scale * self.augmentation.draw_zoom(rng)
        return Placement(cell, np.zeros(2), matrix)

    def _whole(self, view: View, rng: np.random.Generator) -> tuple[Picture, Placement]:
        """The view over the whole input."""
        size, window = self.framing.size, view.window
        placement = self._placement(Window(0, 0, size, size), view.scale, rng)
        shift = rng.uniform(-1, 1, 2) * self.augmentation.translate * size / view.scale
        # On whole pixels, so that a window that is not zoomed is not blurred either.
        corner = np.round((window.left, window.top) + (np.array(window.size) - size / view.scale) / 2 + shift)
        return view.picture, replace(placement, centre=corner + size / view.scale / 2)

    def _quarter(self, view: View, cell: Window, rng: np.random.Generator) -> tuple[Picture, Placement]:
        """One cell of a mosaic: around some object with the chance `focus`, and otherwise anywhere in the view."""
        if len(self._objects) and rng.random() < self.augmentation.focus:
            number, row = self._objects[np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])]
            picture = self.pictures[number]
            placement = self._placement(cell, self.framing.scale(picture.shape) * rng.choice(self.zooms), rng)
            corners = picture.objects.corners[row]
            room = np.abs(placement.reach - np.ptp(corners, axis=0) / 2)
            centre = (corners.min(0) + corners.max(0)) / 2 + rng.uniform(-room, room)
        else:
            picture, window = view.picture, view.window
            placement = self._placement(cell, view.scale, rng)
            centre = rng.uniform((window.left, window.top), (window.right, window.bottom))
        # Show no padding where the picture is large enough, and all of the picture where it is not.
        extent = np.reshape(astuple(_extent(picture)), (2, 2))
        bounds = np.sort([extent[0] + placement.reach, extent[1] - placement.reach], axis=0)
        return picture, replace(placement, centre=centre.clip(*bounds))
