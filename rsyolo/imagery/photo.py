"""PNG, JPEG and the like, which can only be decoded whole."""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.WebPImagePlugin import WebPImageFile

from rsyolo.errors import UserError
from rsyolo.imagery.base import ArrayImage, Image, Window

MAX_PIXELS = 1 << 30  # OpenCV's own limit. DOTA-v2's largest scene has 806 million.
# Not Image.open: it refuses large scenes, and Ultralytics makes it run `pip install` on a file that it cannot read.
_READERS = {b"\x89P": PngImageFile, b"\xff\xd8": JpegImageFile, b"BM": BmpImageFile, b"RI": WebPImageFile}


class Photo(Image):
    """Turned upright by its EXIF tag, as labelling tools show it."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        try:
            with path.open("rb") as file:
                header = _READERS[file.peek(2)[:2]](file)
                width, height = header.size
                # Pillow decodes a whole PNG to look for a tag that the header did not have.
                turn = header.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in header.info else 1
        except (OSError, KeyError, SyntaxError, ValueError) as error:
            raise UserError(f"{path}: {getattr(error, 'strerror', None) or 'this is not a picture'}.") from None
        if width * height > MAX_PIXELS:
            raise UserError(f"{path}: over the limit of {MAX_PIXELS:,} pixels for this format. Save it as a TIFF.")
        self.shape = (width, height) if turn in (5, 6, 7, 8) else (height, width)

    @cached_property
    def _decoded(self) -> ArrayImage:
        pixels = cv2.imdecode(np.fromfile(self.path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if pixels is None or pixels.shape[:2] != self.shape:
            raise UserError(f"{self.path}: the picture is damaged or cut short.")
        if pixels.dtype != np.uint8:
            raise UserError(f"{self.path}: its pixels are {pixels.dtype}, and only 8-bit pictures can be read.")
        return ArrayImage(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels))

    def _pixels(self, window: Window) -> np.ndarray:
        return self._decoded.read(window)
