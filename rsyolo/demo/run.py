"""The demo's steps, each through the interface that a user has."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import yaml
from pydantic import BaseModel, ConfigDict, PositiveInt
from ultralytics.utils import LOGGER, TQDM

from rsyolo.demo.paint import NAMES, paint_scene
from rsyolo.drawing import save_picture
from rsyolo.engine.model import YOLO
from rsyolo.engine.options import RunOptions
from rsyolo.engine.runs import run_folder
from rsyolo.files import validated, write_text
from rsyolo.labels import to_dota

_SCENES = {"train": 12, "val": 4}
_SIDE, _LARGE_SIDE = 480, 1400


class DemoOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    epochs: PositiveInt = 9
    device: Any = None
    project: str | None = None
    name: str = "demo"
    exist_ok: bool = False


def _paint_dataset(folder: Path) -> Path:
    splits = [split for split, count in _SCENES.items() for _ in range(count)]
    for seed, split in enumerate(TQDM(splits, desc="Painting")):
        pixels, objects = paint_scene(_SIDE, seed)
        save_picture(folder / split / "images" / f"scene{seed}.png", pixels)
        write_text(folder / split / "labelTxt" / f"scene{seed}.txt", to_dota(objects, NAMES))
    layout = {split: {"images": f"{split}/images", "labels": f"{split}/labelTxt"} for split in _SCENES}
    content = {"format": "dota", **layout, "names": NAMES, "tile": 128, "overlap": 40}
    write_text(folder / "painted.yaml", yaml.safe_dump(content, sort_keys=False))
    return folder / "painted.yaml"


def _save_geotiff(path: Path, pixels: np.ndarray) -> None:
    """At half a metre a pixel, in the open Atlantic, since the place is made up."""
    place = {"crs": "EPSG:32626", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 3_300_000)}
    with rasterio.open(path, "w", "GTiff", *pixels.shape[1::-1], 3, dtype="uint8", compress="deflate", **place) as file:
        file.write(pixels.transpose(2, 0, 1))


def run_demo(given: dict[str, Any]) -> Path:
    """Paint, train, score, export and detect. Gives the path of the final picture."""
    started, options = time.monotonic(), validated(DemoOptions, given, "demo")
    folder = run_folder(RunOptions(**options.model_dump(exclude={"epochs", "device"})), "obb", "demo")
    common: dict[str, Any] = {"project": folder, "exist_ok": True, "device": options.device}

    LOGGER.info("\n[1/4] Painting scenes of ships, planes and trucks")
    data = _paint_dataset(folder / "data")
    pixels, objects = paint_scene(_LARGE_SIDE, seed=sum(_SCENES.values()))
    _save_geotiff(folder / "coast.tif", pixels)

    LOGGER.info("\n[2/4] Training from random weights, and scoring on scenes that it has not seen")
    model = YOLO("rs-retina-obb-n.yaml")
    scores = model.train(data=data, epochs=options.epochs, batch=8, pretrained=False, val=False, name="train", **common)

    LOGGER.info("\n[3/4] Exporting")
    exported = YOLO(model.export(format="onnx"))

    LOGGER.info(f"\n[4/4] Detecting in a {_LARGE_SIDE} px GeoTIFF with the ONNX file")
    (result,) = exported.predict(
        folder / "coast.tif", save=True, name="predict", project=folder, exist_ok=True, device="cpu"
    )

    picture = folder / "predict" / "coast.jpg"
    LOGGER.info(
        f"\nDone in {time.monotonic() - started:.0f} s. AP50 on unseen scenes: {scores.mean('AP50'):.3f}. "
        f"The large scene has {len(objects)} objects, and the model reports {len(result)}.\n"
        f"Map layer: {picture.with_suffix('.geojson')}\nPicture:   {picture}"
    )
    return picture
