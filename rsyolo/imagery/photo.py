"""PNG, JPEG and the like, which can only be decoded whole."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from rsyolo.errors import UserError
from rsyolo.imagery.base import TAGS, ArrayImage, Image, Window
from rsyolo.imagery.georeference import Georeference
from rsyolo.imagery.radiometry import RGB, Radiometry

MAX_PIXELS = 1 << 30  # OpenCV's own limit. DOTA-v2's largest scene has 806 million.
# Not Image.open: it refuses large scenes, and Ultralytics makes it run `pip install` on a file that it cannot read.
_READERS: dict[bytes, Any] = {
    b"\x89P": PngImageFile,
    b"\xff\xd8": JpegImageFile,
    b"BM": BmpImageFile,
    b"RI": WebPImageFile,
}


class Photo(Image):
    """Turned upright by its EXIF tag, as labelling tools show it. Its bands are red, green and blue, or one grey."""

    def __init__(self, path: Path, radiometry: Radiometry = RGB) -> None:
        self.path, self._radiometry = str(path), radiometry
        try:
            with path.open("rb") as file:
                header = _READERS[file.peek(2)[:2]](file)
                width, height = header.size
                # Pillow decodes a whole PNG to look for a tag that the header did not have.
                self._turn = header.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in header.info else 1
        except (OSError, KeyError, SyntaxError, ValueError) as error:
            raise UserError(f"{path}: {getattr(error, 'strerror', None) or 'this is not a picture'}.") from None
        if width * height > MAX_PIXELS:
            raise UserError(f"{path}: over the limit of {MAX_PIXELS:,} pixels for this format. Save it as a TIFF.")
        self.shape = (width, height) if self.is_turned else (height, width)
        self.tags = TAGS[1 if header.mode.startswith(("1", "L", "I")) else 3]
        self._has_alpha = header.mode in ("RGBA", "LA")

    @property
    def is_turned(self) -> bool:
        """Whether its EXIF tag swaps its width and height."""
        return self._turn in (5, 6, 7, 8)

    def upright(self, coordinates: Sequence[float]) -> list[float]:
        """`x1, y1, x2, ...` on a turned photo's stored pixels, as coordinates on the upright picture."""
        points, mirrored = np.reshape(coordinates, (-1, 2))[:, ::-1], (self._turn in (6, 7), self._turn in (7, 8))
        return np.where(mirrored, self.shape[::-1] - points, points).ravel().tolist()

    @property
    def is_deep(self) -> bool:
        return self._decoded.is_deep

    def _decode(self) -> np.ndarray:
        """(height, width, bands) at the file's own depth. What is wholly transparent is black."""
        content = np.fromfile(self.path, np.uint8)
        colour = cv2.IMREAD_GRAYSCALE if self.band_count == 1 else cv2.IMREAD_COLOR
        pixels = cv2.imdecode(content, colour | cv2.IMREAD_ANYDEPTH)
        if pixels is None or pixels.shape[:2] != self.shape:
            raise UserError(f"{self.path}: the picture is damaged or cut short.")
        if self._has_alpha and self._turn == 1:
            pixels[cv2.imdecode(content, cv2.IMREAD_UNCHANGED)[..., -1] == 0] = 0
        return pixels[..., None] if self.band_count == 1 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)

    @cached_property
    def _decoded(self) -> ArrayImage:
        return ArrayImage(self._decode(), self.path, self._radiometry)

    def raw(self, window: Window) -> np.ndarray:
        """(height, width, bands) as the file holds them."""
        return self._decoded.pixels[window.top : window.bottom, window.left : window.right]

    @cached_property
    def georeference(self) -> Georeference | None:
        """From a world file with a `.prj`, or from an `.aux.xml`."""
        path = Path(self.path)
        beside = [Path(f"{path}.aux.xml"), path.with_suffix(".prj"), path.with_suffix(".PRJ")]
        if self._turn != 1 or not any(file.exists() for file in beside):
            return None
        from rsyolo.imagery.gdal import georeference_of, open_dataset

        with open_dataset(path) as dataset:
            return georeference_of(dataset)

    @property
    def treatment(self) -> str:
        return self._decoded.treatment

    def close(self) -> None:
        vars(self).pop("_decoded", None)

    def _pixels(self, window: Window, scale: float) -> np.ndarray:
        return self._decoded.read(window)
