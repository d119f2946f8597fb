"""Writing a dataset again in another format, whole or in tiles, for other tools."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import shapely
import yaml
from ultralytics.utils import TQDM

from rsyolo.boxes import to_corners
from rsyolo.data.dataset import Dataset
from rsyolo.data.pictures import Picture, Split
from rsyolo.data.placing import Placement, visible_parts
from rsyolo.data.samples import plan_views
from rsyolo.errors import UserError
from rsyolo.files import replacing, unique_names, write_text
from rsyolo.imagery import Framing, Window, open_image
from rsyolo.imagery.excerpts import write_excerpt
from rsyolo.labels import Annotation, to_coco, to_dota, to_geojson, to_yolo

Target = Literal["dota", "yolo", "coco", "geojson"]
# Where each format keeps a split's pictures and labels.
_LAYOUTS = {
    "dota": ("{}/images", "{}/labelTxt"),
    "yolo": ("images/{}", "labels/{}"),
    "coco": ("images/{}", "annotations/instances_{}.json"),
    "geojson": ("images/{}", "labels/{}"),
}
_SIDECARS = (".prj", ".wld", ".pgw", ".jgw", ".tfw", ".j2w", ".bpw")


def _in_window(objects: Annotation, window: Window, overlap: int) -> Annotation:
    """Whole objects as they were drawn. A cut one becomes its visible part, and difficult if little of it shows."""
    placement = Placement(
        Window(0, 0, *window.size), np.add((window.left, window.top), np.divide(window.size, 2)), np.eye(2)
    )
    seen = visible_parts(objects, placement, overlap)
    objects = objects[seen.rows].moved(-np.array([window.left, window.top]))
    corners = np.where(seen.cut[:, None, None], to_corners(seen.boxes).numpy(), objects.corners)
    return replace(objects, corners=corners, difficult=objects.difficult | ~seen.recognisable)


@dataclass(frozen=True)
class Converter:
    """Writes into `out`. With a `framing`, pictures are cut into its tiles."""

    dataset: Dataset
    to: Target
    out: Path
    framing: Framing | None = None

    def _pieces(self, picture: Picture, name: str, folder: Path) -> Iterator[tuple[Path, Annotation]]:
        """Write the picture's files, and give each with its objects."""
        if not self.framing and picture.area is None and picture.path.suffix.lower() != ".vrt":
            copy = folder / f"{name}{picture.path.suffix}"
            beside = {picture.path.with_suffix(suffix): copy.with_suffix(suffix) for suffix in _SIDECARS}
            for source, target in (
                {picture.path: copy, Path(f"{picture.path}.aux.xml"): Path(f"{copy}.aux.xml")} | beside
            ).items():
                if source.exists():
                    with replacing(target) as partial:
                        shutil.copyfile(source, partial)
            yield copy, picture.objects
            return
        image = open_image(picture.path)
        if self.framing:
            windows = {f"{name}_{v.window.left}_{v.window.top}": v.window for v in plan_views(picture, self.framing)}
        else:
            windows = {name: image.whole if picture.area is None else Window.around(shapely.bounds(picture.area))}
        for stem, window in windows.items():
            objects = _in_window(picture.objects, window, self.framing.overlap if self.framing else max(picture.shape))
            yield write_excerpt(image, window, picture.area, folder, stem), objects

    def _write_split(self, split: Split) -> int:
        images, labels = (self.out / pattern.format(split.name) for pattern in _LAYOUTS[self.to])
        names, listed = self.dataset.names, []
        stems = unique_names([picture.path.stem for picture in split.pictures])
        for picture, name in zip(TQDM(split.pictures, desc=f"Writing {split.name}"), stems, strict=True):
            for file, objects in self._pieces(picture, name, images):
                image = open_image(file)
                listed.append((file.name, image.shape, objects))
                if self.to == "geojson":
                    content = to_geojson(objects[objects.classes >= 0], names, image.georeference, labels=True)
                    write_text(labels / f"{file.stem}.geojson", json.dumps(content, ensure_ascii=False))
                elif self.to != "coco":
                    text = to_dota(objects, names) if self.to == "dota" else to_yolo(objects, image.shape)
                    write_text(labels / f"{file.stem}.txt", text)
        if self.to == "coco":
            write_text(labels, json.dumps(to_coco(listed, names), ensure_ascii=False))
        return len(listed)

    def _description(self, splits: list[Split]) -> dict[str, Any]:
        images, labels = _LAYOUTS[self.to]
        content: dict[str, Any] = (
            {"format": "vector", "complete": True} if self.to == "geojson" else {"format": self.to}
        )
        for name in (split.name for split in splits):
            content[name] = (
                images.format(name)
                if self.to == "yolo"
                else {"images": images.format(name), "labels": labels.format(name)}
            )
        kept = {"bands", "stretch", "channels", *(() if self.framing else ("tile", "overlap"))}
        content |= self.dataset.spec.model_dump(mode="json", include=kept, exclude_unset=True)
        if self.framing:
            content |= {"tile": self.framing.size, "overlap": self.framing.overlap}
        return content | {"names": dict(enumerate(self.dataset.names))}

    def run(self, overwrite: bool = False) -> Iterator[str]:
        """Write everything, and give lines that say what was written. `data.yaml` comes last, and marks the end."""
        splits = [self.dataset.split(name) for name in self.dataset.split_names()]
        own = {self.dataset.file, *(f for s in splits for p in s.pictures for f in (p.path.parent, p.labels) if f)}
        if any(path.resolve().is_relative_to(self.out.resolve()) for path in own):
            raise UserError(f"out={self.out} holds the dataset itself. Choose another folder.")
        if self.out.exists() and any(self.out.iterdir()):
            if not overwrite:
                raise UserError(f"{self.out} is not empty. Choose another folder, or add exist_ok=True to overwrite.")
            yield f"Overwriting files of the same names in {self.out}. Others are left, and may be read with them."
        for split in splits:
            yield f"{split.describe()}\n  written as {self._write_split(split):,} pictures"
        objects = Annotation.joined([picture.objects for split in splits for picture in split.pictures])
        if (regions := int((objects.classes < 0).sum())) and self.to != "coco":
            yield f"{regions:,} regions to ignore were left out, since {self.to} cannot hold them."
        if self.to == "yolo" and (self.framing or objects.difficult.any()):
            yield "Difficult and badly cut objects were written as ordinary ones, since yolo cannot mark them."
        write_text(
            self.out / "data.yaml", yaml.safe_dump(self._description(splits), sort_keys=False, allow_unicode=True)
        )
        yield f"Use it with data={self.out / 'data.yaml'}"
