"""Whatever `source=` may be, as images."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import torch

from rsyolo.errors import UserError
from rsyolo.files import read_text, unique_names
from rsyolo.imagery import SUFFIXES, ArrayImage, Image, Radiometry, list_files, open_image
from rsyolo.imagery.video import VIDEO_SUFFIXES, Video
from rsyolo.imagery.web import fetch_picture, picture_name

_KINDS = SUFFIXES + VIDEO_SUFFIXES
_STREAM = re.compile(r"(rtsps?|rtmps?|tcp|udp|srt|https?)://", re.IGNORECASE)
_MOST_BANDS = 64
JOURNAL = ".finished"  # the folder that marks a prediction's run


@dataclass(frozen=True)
class Source:
    """One picture, or one sequence of frames.

    Attributes:
        content: A file, a picture in memory, an iterable of frames, a URL, or a camera's number.
        path: How it is shown. A URL is not, since it may hold a password.
        name: The stem of its output files, which no other source of the run has.
        number: From 1, if it is a frame of a video that comes one frame a call.
    """

    content: Any
    path: str
    name: str = ""
    number: int | None = None

    @property
    def is_file(self) -> bool:
        return isinstance(self.content, Path)

    @property
    def is_sequence(self) -> bool:
        if self.is_file:
            return self.content.suffix.lower() in VIDEO_SUFFIXES
        if isinstance(self.content, str):
            return not picture_name(self.content)
        return not isinstance(self.content, np.ndarray)


@dataclass(frozen=True)
class Frame:
    """A source's picture. In a sequence, it has a `number` from 1."""

    source: Source
    image: Image
    number: int | None = None
    fps: float = 30


def _files(source: str) -> list[Path]:
    path = Path(source).expanduser()
    if path.is_file() and path.suffix.lower() == ".txt":
        return [file for line in read_text(path).splitlines() if line.strip() for file in _listed(path, line.strip())]
    if path.is_dir():
        found = list_files(path, _KINDS)
        runs = {
            folder for file in found for folder in file.parents[:3] if folder != path and folder.is_relative_to(path)
        }
        runs = {folder for folder in runs if (folder / JOURNAL).is_dir()}  # the outputs of earlier runs
        found = [file for file in found if runs.isdisjoint(file.parents) and ".detections." not in file.name]
    elif path.exists() or glob.has_magic(source):
        matches = [str(path)] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [Path(match) for match in matches if match.lower().endswith(_KINDS)]
    else:
        raise UserError(f"{source}: no such file or folder.")
    if not found:
        raise UserError(f"{source}: no pictures here. These kinds are read: {' '.join(_KINDS)}.")
    return found


def _listed(listing: Path, line: str) -> list[Path]:
    if line.lower().endswith(".txt"):
        raise UserError(f"{listing} names another list, {line}. List the pictures themselves.")
    return _files(line if Path(line).exists() else str(listing.parent / line))


def _arrays(source: Any, radiometry: Radiometry) -> list[np.ndarray]:
    """(height, width, bands) from stock's forms in memory: BGR arrays, PIL images, and RGB tensors in [0, 1].

    An array's bands stay in their order if `bands` were typed, or if it has more than three, as the model's files had.
    """
    if isinstance(source, PIL.Image.Image):
        upright = PIL.ImageOps.exif_transpose(source)
        grey = source.mode == "L" or source.mode.startswith(("I", "F"))
        return [np.atleast_3d(np.asarray(upright if grey else upright.convert("RGB")))]
    if isinstance(source, torch.Tensor) and source.ndim in (3, 4) and 0 < source.shape[-3] <= _MOST_BANDS:
        levels = source if source.dtype == torch.uint8 or source.max() > 1.001 else source * 255
        if levels.min() >= 0 and levels.max() <= 255.5:
            levels = levels.float().round().byte()
        pixels = levels.detach().movedim(-3, -1).cpu().contiguous().numpy()
        return list(pixels.reshape(-1, *pixels.shape[-3:]))
    if isinstance(source, np.ndarray) and source.ndim in (2, 3) and source.size and source.dtype.kind in "uif":
        pixels = np.atleast_3d(source)
        count = pixels.shape[2]
        by_bands = radiometry.bands and (radiometry.of_tags is None or 3 < count == len(radiometry.of_tags))
        if not by_bands and (count == 3 or (count, pixels.dtype) == (4, np.uint8)):
            return [cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) if pixels.dtype == np.uint8 else pixels[..., ::-1].copy()]
        if count <= _MOST_BANDS:
            return [pixels]
    kind = f"{getattr(source, 'dtype', type(source).__name__)} {tuple(getattr(source, 'shape', ())) or ''}".strip()
    raise UserError(f"A source is a path, a PIL image, a (height, width, bands) array or a tensor, not {kind}.")


def list_sources(given: Any, radiometry: Radiometry) -> list[Source]:
    """The sources in a file, folder, glob, text file of paths, stream, picture or sequence in memory, or list."""
    if given is None:
        raise UserError("Prediction needs a picture or a folder, such as source=harbour.tif.")
    sources: list[Source] = []
    for one in given if isinstance(given, list | tuple) else [given]:
        if isinstance(one, int) or (isinstance(one, str) and one.isdecimal() and not Path(one).exists()):
            sources.append(Source(int(one), f"camera{one}"))
        elif isinstance(one, str) and _STREAM.match(one):
            sources.append(Source(one, picture_name(one) or f"stream{len(sources)}"))
        elif isinstance(one, str | os.PathLike):
            sources += [Source(path, str(path)) for path in _files(os.fspath(one))]
        elif isinstance(one, Iterator) or (isinstance(one, np.ndarray) and one.ndim == 4):
            sources.append(Source(iter(one), f"frames{len(sources)}"))
        else:
            arrays = enumerate(_arrays(one, radiometry), len(sources))
            sources += [Source(pixels, f"image{number}.jpg") for number, pixels in arrays]
    names = unique_names([Path(source.path).stem for source in sources])
    return [replace(source, name=name) for source, name in zip(sources, names, strict=True)]


def open_source(source: Source, radiometry: Radiometry, stride: int = 1) -> Iterator[Frame]:
    is_url = isinstance(source.content, str)
    if is_url and not source.is_sequence and (fetched := fetch_picture(source.content, radiometry)):
        yield Frame(source, fetched)
        return
    if not source.is_sequence and not is_url:
        if source.is_file:
            yield Frame(source, open_image(source.content, radiometry))
        else:
            yield Frame(source, ArrayImage(source.content, source.path, radiometry))
        return
    frames: Iterable[tuple[int, np.ndarray]]
    if isinstance(source.content, Iterator):
        arrays = (_arrays(item, radiometry)[0] for item in source.content)
        frames, fps = ((index + 1, pixels) for index, pixels in enumerate(arrays) if index % stride == 0), 30.0
    else:
        video = Video(str(source.content.absolute()) if source.is_file else source.content, source.path)
        frames, fps = video.frames(stride), video.fps
    stretch = None
    for number, pixels in frames:
        image = ArrayImage(pixels, source.path, radiometry, stretch)
        # One stretch for the whole sequence, or it would flicker. A blank first frame says nothing about it.
        stretch = stretch or (image.stretch if pixels.min() < pixels.max() else None)
        yield Frame(source, image, number, fps / stride)
