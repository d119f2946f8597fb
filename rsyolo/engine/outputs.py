"""The files that detections are saved as."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

from rsyolo.engine.checkpoint import Card
from rsyolo.files import replacing, write_text
from rsyolo.imagery import Image
from rsyolo.labels import Annotation, to_coco, to_csv, to_dota_detections, to_geojson, to_yolo, write_geopackage
from rsyolo.labels.geojson import require_pyogrio


def output_stem(folder: Path, image: Image, stem: str) -> str:
    """A run's folder can be made the one that a source lies in, beside its labels. Those must not be overwritten."""
    source = Path(image.path)
    return f"{stem}.detections" if source.exists() and source.resolve().is_relative_to(folder.resolve()) else stem


class Outputs:
    """Writes the `save_as` formats into `folder`: some as each picture is added, and the others at the end.

    Args:
        formats: None saves GeoJSON of georeferenced pictures, and nothing of others.
        scores: Whether YOLO rows end with a confidence.
    """

    def __init__(self, folder: Path, formats: Sequence[str] | None, card: Card, scores: bool = True) -> None:
        self.scores = scores
        self.folder, self.formats, self.card = folder, formats, card
        if "gpkg" in (formats or ()):
            require_pyogrio()
        self.kept: dict[str, tuple[str, tuple[int, int], Annotation]] = {}
        self._tables: set[Path] = set()
        self._among_sources = False

    def add(
        self,
        name: str,
        image: Image,
        found: Annotation,
        frame: int | None = None,
        write: bool = True,
        ids: list[int] | None = None,
    ) -> None:
        """Save one picture's detections. With `write` off, its own files are taken to be there already.

        Args:
            ids: Each detection's track, for the table.
        """
        place, names = image.georeference, self.card.names
        formats = (["geojson"] if place else []) if self.formats is None else self.formats
        own = name if frame is None else f"{name}_{frame}"
        if {"dota", "coco"} & set(formats):
            self.kept[own] = (f"{own}{Path(image.path).suffix}", image.shape, found)
        self._among_sources |= output_stem(self.folder, image, name) != name
        if not write:
            return
        name, own = (output_stem(self.folder, image, stem) for stem in (name, own))
        if "geojson" in formats:
            write_text(self.folder / f"{own}.geojson", json.dumps(to_geojson(found, names, place), ensure_ascii=False))
        if "gpkg" in formats:
            write_geopackage(self.folder / f"{own}.gpkg", found, names, place)
        if "yolo" in formats:
            write_text(
                self.folder / "labels" / f"{own}.txt",
                to_yolo(found, image.shape, self.card.oriented, scores=self.scores),
            )
        if "csv" in formats:
            constants = {"image": Path(image.path).name} | ({} if frame is None else {"frame": frame})
            table = self.folder / f"{name}.csv"
            if frame in (None, 1) or table not in self._tables:
                self._tables.add(table)
                write_text(table, to_csv(found, names, place, constants, ids))
            else:  # A stream may never end, so its rows are not held back.
                with table.open("a", encoding="utf-8", newline="") as file:
                    file.write(to_csv(found, names, place, constants, ids, header=False))

    def finish(self) -> None:
        formats = self.formats or ()
        if "yolo" in formats:
            listing = "classes.detections.txt" if self._among_sources else "classes.txt"
            write_text(self.folder / "labels" / listing, "".join(f"{name}\n" for name in self.card.names))
        if "coco" in formats:
            content = to_coco(list(self.kept.values()), self.card.names, scores=True)
            write_text(self.folder / "detections.json", json.dumps(content, ensure_ascii=False))
        if "dota" in formats:
            found = {name: objects for name, (_, _, objects) in self.kept.items()}
            files = to_dota_detections(found, self.card.names, self.card.oriented)
            for name, text in files.items():
                write_text(self.folder / name, text)
            bundle = self.folder / ("Task1.zip" if self.card.oriented else "Task2.zip")
            with replacing(bundle) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
                for name, text in files.items():
                    archive.writestr(name, text)
