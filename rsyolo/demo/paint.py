"""Aerial-looking scenes: a coast with ships, and fields with aprons of planes and yards of trucks."""

import math

import cv2
import numpy as np
import torch

from rsyolo.boxes import to_corners
from rsyolo.labels import Annotation

NAMES = ["ship", "plane", "truck"]
_SHIP, _PLANE, _TRUCK = range(3)
Colour = tuple[int, int, int]

# Outlines in a box's own frame, from -0.5 to 0.5 along and across it.
_BOX = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
_HULL = np.array([[-0.5, -0.4], [-0.4, -0.5], [0.2, -0.5], [0.5, 0], [0.2, 0.5], [-0.4, 0.5], [-0.5, 0.4]])
_HALF_PLANE = np.column_stack(
    [
        [0.5, 0.4, 0.16, -0.1, -0.2, -0.1, -0.33, -0.44, -0.5, -0.47],
        [0, 0.08, 0.08, 0.5, 0.5, 0.08, 0.06, 0.22, 0.22, 0],
    ]
)
_AIRFRAME = np.concatenate([_HALF_PLANE, _HALF_PLANE[::-1] * (1, -1)])
_PAINTS: list[Colour] = [(235, 235, 230), (200, 60, 50), (50, 90, 180), (230, 190, 60), (215, 215, 220)]
_CROPS: list[Colour] = [(92, 118, 66), (118, 132, 78), (146, 136, 96), (76, 102, 60), (128, 112, 84)]


class _Painter:
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng = size, rng
        self.boxes: list[np.ndarray] = []
        self.classes: list[int] = []
        self.taken = np.zeros((size, size), np.uint8)
        height = self._noise(260) + 0.12 * self._noise(50)
        height -= np.quantile(height, 0.4)
        self.water = height < 0
        self.pixels = np.full((size, size, 3), _CROPS[0], np.uint8)
        tilt = rng.uniform(0, math.pi)
        for _ in range(size**2 // 5000):
            field = np.array([*rng.uniform(0, size, 2), *rng.uniform(60, 170, 2), tilt])
            self._fill(field, _BOX, _CROPS[rng.integers(len(_CROPS))])
        for _ in range(size // 220):
            road = np.array([*rng.uniform(0, size, 2), 3 * size, 6, tilt + rng.integers(2) * math.pi / 2])
            self._fill(road, _BOX, (104, 104, 102))
        self.pixels[height < 0.07] = (190, 178, 142)
        shallows = np.exp(4 * height[self.water])[:, None]
        self.pixels[self.water] = (22, 52, 78) + shallows * (34, 62, 44)

    def _noise(self, grain: int) -> np.ndarray:
        cells = self.size // grain + 2
        return cv2.resize(self.rng.normal(size=(cells, cells)), (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    @staticmethod
    def _points(box: np.ndarray, outline: np.ndarray) -> np.ndarray:
        cos, sin = math.cos(box[4]), math.sin(box[4])
        return (outline * box[2:4]) @ [[cos, sin], [-sin, cos]] + box[:2]

    def _fill(self, box: np.ndarray, outline: np.ndarray, colour: Colour) -> None:
        points = ((self._points(box, outline) - 0.5) * 16).round().astype(np.int32)
        cv2.fillPoly(self.pixels, [points], colour, cv2.LINE_AA, shift=4)

    def _claim(self, length: float, width: float, on_water: bool) -> np.ndarray | None:
        """A box of free ground or water, at a random place and angle, if one is found."""
        for _ in range(40):
            box = np.array([*self.rng.uniform(0, self.size, 2), length, width, self.rng.uniform(0, 2 * math.pi)])
            around = self._points(np.add(box, (0, 0, 6, 6, 0)), _BOX).astype(np.int32)
            if around.min() < 0 or around.max() >= self.size:
                continue
            left, top, wide, tall = cv2.boundingRect(around)
            patch = np.s_[top : top + tall, left : left + wide]
            mask = cv2.fillPoly(np.zeros((tall, wide), np.uint8), [around - (left, top)], 1)
            if not (mask & (self.taken[patch] | (self.water[patch] != on_water))).any():
                self.taken[patch] |= mask
                return box
        return None

    def _object(self, kind: int, box: np.ndarray) -> None:
        outline = {_SHIP: _HULL, _PLANE: _AIRFRAME, _TRUCK: _BOX}[kind]
        paint = _PAINTS[self.rng.integers(len(_PAINTS))]
        self._fill(np.add(box, (1.2, 1.2, 0, 0, 0)), outline, (24, 32, 40))
        self._fill(box, outline, (238, 240, 244) if kind == _PLANE else paint)
        if kind == _SHIP:
            self._fill(box, _BOX * (0.5, 0.55) + (0.02, 0), (150, 128, 104))
            self._fill(box, _BOX * (0.14, 0.7) - (0.33, 0), (250, 250, 250))
        elif kind == _TRUCK:
            self._fill(box, _BOX * (0.08, 0.9) + (0.28, 0), (40, 44, 52))
        self.boxes.append(box)
        self.classes.append(kind)

    def ship(self) -> None:
        length = self.rng.uniform(26, 64)
        if (box := self._claim(length, length / self.rng.uniform(3, 4), on_water=True)) is not None:
            self._object(_SHIP, box)

    def lot(self, kind: int) -> None:
        """A paved rectangle with a row of planes or trucks on it."""
        length = self.rng.uniform(30, 44) if kind == _PLANE else self.rng.uniform(22, 30)
        width = length * 0.8 if kind == _PLANE else self.rng.uniform(9, 11)
        count, pitch = int(self.rng.integers(2, 4 if kind == _PLANE else 7)), width + self.rng.uniform(5, 9)
        if (lot := self._claim(length + 14, count * pitch + 8, on_water=False)) is None:
            return
        grey = int(self.rng.integers(105, 145))
        self._fill(lot, _BOX, (grey, grey, grey - 4))
        for place in range(count):
            centre = self._points(lot, np.array([0, (place - (count - 1) / 2) * pitch / lot[3]]))
            self._object(kind, np.array([*centre, length, width, lot[4] + self.rng.normal(0, 0.05)]))

    def trees(self) -> None:
        for x, y in self.rng.integers(self.size, size=(self.size**2 // 500, 2)).tolist():
            if not self.water[y, x] and not self.taken[max(y - 4, 0) : y + 5, max(x - 4, 0) : x + 5].any():
                cv2.circle(self.pixels, (x, y), int(self.rng.integers(2, 5)), (46, 74, 44), -1, cv2.LINE_AA)

    def photograph(self) -> np.ndarray:
        light = 1 + 0.04 * self._noise(24) + 0.025 * self._noise(2)
        return (self.pixels * light[..., None]).clip(0, 255).astype(np.uint8)


def paint_scene(size: int, seed: int) -> tuple[np.ndarray, Annotation]:
    """(size, size, 3) RGB, and the objects in it."""
    painter = _Painter(size, np.random.default_rng(seed))
    for _ in range(size**2 // 60000):
        painter.lot(_PLANE)
        painter.lot(_TRUCK)
        for _ in range(3):
            painter.ship()
    painter.trees()
    corners = to_corners(torch.from_numpy(np.reshape(painter.boxes, (-1, 5))))
    return painter.photograph(), Annotation.of(corners.numpy(), painter.classes)
