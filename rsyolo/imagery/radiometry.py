"""From a file's bands and values to the 8-bit channels that a network sees. Training and detection share it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rsyolo.errors import UserError

_PERCENTILES = (0.1, 99.9)
# Bands whose ranges differ by more than this factor are not colours of one picture, and are stretched apart.
_COMPARABLE = 3
_COLOUR_NAMES = (("red", "r", "b04"), ("green", "g", "b03"), ("blue", "b", "b02"))


@dataclass(frozen=True)
class Radiometry:
    """Which bands a model takes, and how their values become 8-bit.

    Attributes:
        channels: Of the network's input.
        bands: Counted from 1. None chooses red, green and blue from what the file says of its bands.
        of_tags: The colour tags of the training files, if `bands` was chosen for those and not typed for this file.
        stretch: The values that become 0 and 255. None finds them in each scene, and leaves 8-bit pixels unchanged.
        of_deep: Whether the training files were other than 8-bit, if `stretch` was chosen for those.
    """

    channels: int = 3
    bands: tuple[int, ...] | None = None
    of_tags: tuple[str, ...] | None = None
    stretch: tuple[float, float] | None = None
    of_deep: bool | None = None

    def adjusted(self, bands: Sequence[int] | None, stretch: tuple[float, float] | None) -> "Radiometry":
        """This radiometry under the options that a user typed."""
        if bands and len(bands) != self.channels and (len(bands), self.channels) != (1, 3):
            raise UserError(f"bands={list(bands)}: this model takes {self.channels} bands.")
        typed = replace(self, bands=tuple(bands), of_tags=None) if bands else self
        return replace(typed, stretch=stretch, of_deep=None) if stretch else typed

    def choose(self, path: str, tags: Sequence[str], descriptions: Sequence[str | None] = ()) -> list[int]:
        """The band for each channel, given each band's colour tag, such as "red" or "alpha", and its description."""
        # Training's choice holds for files like training's, and for those that say nothing to the contrary.
        alike = self.of_tags in (None, tuple(tags)) or (
            len(self.of_tags or ()) == len(tags) and ("red" not in tags or self.channels > 3)
        )
        if self.bands and alike:
            if max(self.bands) > len(tags):
                raise UserError(f"{path}: bands={list(self.bands)}, but it has {len(tags)}.")
            return list(self.bands) * (self.channels // len(self.bands))
        data = [band for band, tag in enumerate(tags, 1) if tag != "alpha"]
        if len(data) == 1 and self.channels in (1, 3):
            return data * self.channels
        if self.channels == 3 or (self.channels == 1 and not self.bands):  # the second is then made grey
            # Descriptions come first: GDAL tags any 8-bit file as red, green and blue unless it is told not to.
            for labels in ([(text or "").strip().lower() for text in descriptions], tags):
                found = [[n for n, label in enumerate(labels, 1) if label in names] for names in _COLOUR_NAMES]
                if all(len(bands) == 1 for bands in found):
                    return [bands[0] for bands in found]
            if len(data) == 3:
                return data
        wanted = "red, green and blue, such as bands=[3,2,1]" if self.channels == 3 else f"the model's {self.channels}"
        named = f" ({', '.join(map(str, descriptions))})" if any(descriptions) else ""
        raise UserError(
            f"{path} has {len(tags)} bands{named}, and does not say which to use. Give bands= for {wanted}."
        )

    def fixed_stretch(self, dtype: np.dtype) -> "Stretch | None":
        """The stretch for pixels of this type, unless it depends on the scene."""
        deep = dtype != np.uint8
        if self.stretch and (deep or self.stretch[1] <= 255 if self.of_deep is None else deep == self.of_deep):
            return Stretch(*((value,) for value in self.stretch))
        return UNCHANGED if dtype == np.uint8 else None


@dataclass(frozen=True)
class Stretch:
    """The values that become 0 and 255: one of each for all channels, or one for each."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def robust(cls, samples: np.ndarray, corners: np.ndarray, nodata: float | None = None) -> "Stretch":
        """From (N, channels) pixels spread over a scene, without nodata, NaN or a collar. `corners` are its own."""
        values = samples.astype(np.float64)
        valid = np.isfinite(values).all(1) & values.any(1)
        if nodata is not None:
            valid &= (samples != np.array(nodata).astype(samples.dtype)).all(1)
        values = values[valid]
        # A collar that no tag declares fills a corner with the lowest or the highest value of all.
        for fill in (values.min(), values.max()) if len(values) else ():
            if (corners == fill).all(1).any():
                values = values[(values != fill).any(1)]
        if not len(values):
            return cls((0.0,), (1.0,))
        low, high = np.percentile(values, _PERCENTILES, axis=0)
        if len(low) == 3 and high.max() - low.min() <= _COMPARABLE * (high - low).min():
            low, high = low.min(keepdims=True), high.max(keepdims=True)  # together, which keeps the colours
        return cls(tuple(low.tolist()), tuple(np.where(high > low, high, low + 1).tolist()))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """(height, width, channels) as 8-bit. NaN is black."""
        if self == UNCHANGED and pixels.dtype == np.uint8:
            return pixels
        low, high = np.array([self.low, self.high])
        with np.errstate(over="ignore", invalid="ignore"):
            levels = np.subtract(pixels, low, dtype=np.promote_types(pixels.dtype, np.float32))
            levels *= (255 / (high - low)).astype(levels.dtype)
        levels += 0.5
        if pixels.dtype.kind == "f":
            np.copyto(levels, 0, where=np.isnan(levels))
        return levels.clip(0, 255, out=levels).astype(np.uint8)

    def __str__(self) -> str:
        return ", ".join(f"{low:.4g} to {high:.4g}" for low, high in zip(self.low, self.high, strict=True))


UNCHANGED = Stretch((0,), (255,))
RGB = Radiometry()


def describe(bands: list[int], stretch: Stretch) -> str:
    chosen = f"band {bands[0]}" if len(set(bands)) == 1 else f"bands {','.join(map(str, bands))}"
    return chosen if stretch == UNCHANGED else f"{chosen} stretched from {stretch}"
