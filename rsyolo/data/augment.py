"""The random changes made to training pictures."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

Fraction = Annotated[float, Field(ge=0, le=1)]


class Augmentation(BaseModel):
    """Stock's options keep their meanings. docs/training.md describes them all."""

    fliplr: Fraction = 0.5
    flipud: Fraction = 0.5
    transpose: Fraction = 0.5
    degrees: NonNegativeFloat = 0
    shear: Annotated[float, Field(ge=0, lt=45)] = 0
    translate: Fraction = 0.1
    scale: Annotated[float, Field(ge=0, lt=1)] | tuple[PositiveFloat, PositiveFloat] = 0.2
    mosaic: Fraction = 1.0
    close_mosaic: NonNegativeInt = 0
    focus: Fraction = 0.7
    hsv_h: Fraction = 0.015
    hsv_s: Fraction = 0.3
    hsv_v: Fraction = 0.2

    def draw_zoom(self, rng: np.random.Generator) -> float:
        return rng.uniform(*(self.scale if isinstance(self.scale, tuple) else (1 - self.scale, 1 + self.scale)))

    def draw_turn(self, rng: np.random.Generator) -> np.ndarray:
        """A (2, 2) matrix of flips, a rotation and a shear."""
        flips = np.diag(np.where(rng.random(2) < (self.fliplr, self.flipud), -1.0, 1.0))
        if rng.random() < self.transpose:
            flips = flips[::-1]
        angle = np.radians(rng.uniform(-self.degrees, self.degrees))
        shear_x, shear_y = np.tan(np.radians(rng.uniform(-self.shear, self.shear, 2)))
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return np.array([[1, shear_x], [shear_y, 1]]) @ rotation @ flips

    def recolour(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """RGB `pixels` with their hue shifted, and their saturation and value scaled. Other bands get only the last."""
        if not (self.hsv_h or self.hsv_s or self.hsv_v):
            return pixels
        hue, saturation, value = rng.uniform(-1, 1, 3) * (self.hsv_h, self.hsv_s, self.hsv_v)
        levels = np.arange(256)
        table = np.dstack([(levels + round(hue * 180)) % 180, levels * (1 + saturation), levels * (1 + value)])
        table = table.round().clip(0, 255).astype(np.uint8)
        if pixels.shape[2] != 3:
            return table[0, :, 2][pixels]
        hsv = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV), table)
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
