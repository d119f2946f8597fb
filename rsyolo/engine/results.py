"""Stock's `Results`, for a scene that may be too large to hold, and that may have a place on the ground."""

import copy
import inspect
from itertools import chain, count
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
import torch
from ultralytics.engine.results import Results

from rsyolo.boxes import from_hulls, to_hulls
from rsyolo.drawing import crop, draw, overview_scale, save_picture
from rsyolo.files import safe_name
from rsyolo.imagery import ArrayImage, Image, as_rgb
from rsyolo.labels import Annotation, to_geojson
from rsyolo.labels.table import inert
from rsyolo.scene import Detections

_LARGEST_WHOLE = 100_000_000  # pixels


class SceneResults(Results):
    """Boxes are always in pixels of the whole scene, whose size is `orig_shape`.

    `orig_img` is read only when it is asked for if the scene is over 4,096 px a side. Over 100 megapixels it is an
    overview, and `plot` draws on that.
    """

    def __init__(self, image: Image, found: Detections, names: list[str], oriented: bool, milliseconds: float) -> None:
        geometry = found.boxes if oriented else to_hulls(found.boxes)
        rows = torch.cat([geometry, found.scores[:, None], found.classes[:, None].float()], 1)
        super().__init__(
            np.broadcast_to(np.uint8(0), (*image.shape, 3)),  # gives stock the shape, at no cost
            image.path,
            dict(enumerate(names)),
            speed={"preprocess": 0.0, "inference": milliseconds, "postprocess": 0.0},
            **{"obb" if oriented else "boxes": rows},
        )
        self._image, self._georeference = image, image.georeference
        self._large = overview_scale(image) < 1
        self._pixels = None if self._large else self._read(1)

    def _read(self, scale: float) -> np.ndarray:
        return cv2.cvtColor(as_rgb(self._image.read(scale=scale)), cv2.COLOR_RGB2BGR)

    @property
    def orig_img(self) -> np.ndarray:
        if self._pixels is None:
            whole = self.orig_shape[0] * self.orig_shape[1] <= _LARGEST_WHOLE
            self._pixels = self._read(1 if whole else overview_scale(self._image))
        return self._pixels

    @orig_img.setter
    def orig_img(self, pixels: np.ndarray) -> None:
        self._pixels = pixels

    def new(self) -> "SceneResults":
        empty = copy.copy(self)
        empty.boxes = empty.obb = None
        return empty

    @property
    def _found(self) -> Any:
        return self.obb if self.obb is not None else self.boxes

    def detections(self) -> Detections:
        rows = torch.as_tensor(self._found.data).cpu()
        boxes = rows[:, :5] if self.obb is not None else from_hulls(rows[:, :4])
        return Detections(boxes, rows[:, -2], rows[:, -1].long())

    def annotation(self) -> Annotation:
        return self.detections().annotation()

    def track_ids(self) -> list[int] | None:
        return [int(number) for number in self._found.id] if self._found.is_track else None

    def to_geojson(self) -> dict[str, Any]:
        """A FeatureCollection in longitude and latitude, or in pixels if the source has no georeference."""
        return to_geojson(self.annotation(), list(self.names.values()), self._georeference)

    def to_csv(self, *args: Any, **options: Any) -> str:
        """As in stock, but a class name that a spreadsheet would run begins with `'`."""
        twin = copy.copy(self)
        twin.names = {index: inert(name) for index, name in self.names.items()}
        return Results.to_csv(twin, *args, **options)

    def drawn(
        self, labels: bool | None, scores: bool, line_width: int | None, boxes: bool, on: Any = None
    ) -> np.ndarray:
        """RGB in our own style, of the scene or `on` other BGR pixels of it."""
        image = self._image if on is None else ArrayImage(np.asarray(on)[..., ::-1])
        objects = self.annotation() if boxes else Annotation.of()
        return draw(image, objects, list(self.names.values()), labels, scores, line_width, ids=self.track_ids())

    def plot(self, *args: Any, **named: Any) -> Any:
        """As in stock. A large scene is drawn shrunk, with outlines and a count of each class."""
        options = inspect.signature(Results.plot).bind(self, *args, **named).arguments
        given, pil = options.get("img"), options.get("pil")
        # Stock downloads a font to draw with Pillow, which it also does for any name that is not ASCII.
        if (given is not None or not self._large) and not pil and all(name.isascii() for name in self.names.values()):
            return super().plot(*args, **named)
        width = options.get("line_width") and round(options["line_width"])
        pixels = self.drawn(options.get("labels"), options.get("conf", True), width, options.get("boxes", True), given)
        if options.get("save"):
            save_picture(Path(options.get("filename") or f"results_{Path(self.path).stem}.jpg"), pixels)
        if options.get("show"):
            PIL.Image.fromarray(pixels).show()
        return PIL.Image.fromarray(pixels) if pil else cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)

    def _crop_files(self, save_dir: str | Path, stem: str) -> list[Path]:
        names = (safe_name(self.names[index]) for index in self.detections().classes.tolist())
        return [Path(save_dir, name, f"{stem}_{number}.jpg") for number, name in enumerate(names, 1)]

    def write_crops(self, save_dir: str | Path, stem: str) -> None:
        """Each object, turned upright, into a folder for its class. Only its own window is read."""
        for box, file in zip(self.annotation().boxes(), self._crop_files(save_dir, stem), strict=True):
            save_picture(file, crop(self._image, box if self.obb is not None else from_hulls(to_hulls(box))))

    def save_crop(self, save_dir: str | Path, file_name: str | Path = "im.jpg") -> None:
        """As in stock, no earlier crop is overwritten."""
        stem = Path(file_name).stem
        names = chain([stem], (f"{stem}-{repeat}" for repeat in count(2)))
        self.write_crops(save_dir, next(n for n in names if not any(map(Path.exists, self._crop_files(save_dir, n)))))
