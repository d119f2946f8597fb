"""Text in any script that a font on this computer covers. OpenCV's own has only ASCII, and none is downloaded."""

from functools import lru_cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_POINTS = 28  # that match OpenCV's letters at size 1


@lru_cache(maxsize=1024)
def _font_with(letters: frozenset[str]) -> str | None:
    from matplotlib import font_manager  # slow to load

    fonts = [font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name]
    plainest = sorted(fonts, key=lambda font: (font.style != "normal", font.weight != 400, "Sans" not in font.name))
    for file in (font.fname for font in plainest):
        try:
            if all(map(font_manager.get_font(file).get_char_index, map(ord, letters))):
                return file
        except (OSError, RuntimeError):  # removed since matplotlib listed it
            continue
    return None


def font_for(text: str) -> str | None:
    """The file of a font that has every letter of `text`."""
    return _font_with(frozenset(f"{text}0123456789"))


def can_write(text: str) -> bool:
    return text.isascii() or font_for(text) is not None


def lettered(text: str, size: float) -> np.ndarray:
    """(height, width) ink from 0 to 255, with a small margin. What no font has becomes question marks."""
    if not text.isascii() and (file := font_for(text)):
        font = ImageFont.truetype(file, round(_POINTS * size) + 1)
        left, top, right, bottom = map(round, font.getbbox(text))
        page = Image.new("L", (right - left + 4, bottom - top + 4))
        ImageDraw.Draw(page).text((2 - left, 2 - top), text, 255, font)
        return np.asarray(page)
    text = text.encode("ascii", "replace").decode()
    (width, height), descent = cv2.getTextSize(text, _FONT, size, 1)
    ink = np.zeros((height + descent + 2, width + 4), np.uint8)
    return cv2.putText(ink, text, (2, height + 1), _FONT, size, 255, 1, cv2.LINE_AA)
