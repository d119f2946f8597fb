"""Runs rsyolo and each peer in turn, on the same inputs and threads, and prints ratios with their spread.

python -m scripts.speed dota=FOLDER nwpu=FOLDER weights=STOCK_OBB.pt [nms scene val picture train]   # extra `bench`
python -m scripts.speed shares data=nwpu-vhr10-obb.yaml models=a.pt,b.pt

`dota` holds train/images/P0706.png and its labels. It uses the first GPU if there is one.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import rsyolo  # isort: split

import cv2
import numpy as np
import rasterio
import torch
import ultralytics
import yaml
from ultralytics.utils.metrics import batch_probiou
from ultralytics.utils.nms import TorchNMS

from rsyolo.arguments import parse_arguments
from rsyolo.boxes import rotated_nms, to_corners
from rsyolo.engine.hardware import choose_device
from rsyolo.imagery import open_image
from rsyolo.labels import Annotation, ClassNames, annotation_of, read_dota, to_geojson, to_yolo
from scripts.patchwork import nwpu_patchwork
from scripts.peers import Slicers, as_a_peer, keep_threads, timed
from scripts.shares import shares
from tests.painted import write_raster

DEVICE = choose_device(None)
ON_GPU = DEVICE.type == "cuda"
ROUNDS = 3
PRECISIONS: dict[str, dict[str, Any]] = {"": {}, ", with half=False": {"half": False}}


def report(work: str, ours: list[float], peers: dict[str, list[float]]) -> None:
    """One row for the fastest peer. The spread is that of the ratios of the rounds."""
    name = min(peers, key=lambda peer: np.median(peers[peer]))
    ratios = np.divide(peers[name], ours)
    spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    print(
        f"| {work} | {name} | {np.median(peers[name]) * 1e3:,.1f} | {np.median(ours) * 1e3:,.1f} | {spread} |",
        flush=True,
    )


def race(work: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], rounds: int = ROUNDS) -> None:
    times = np.array(
        [[timed(ours)[0], *(as_a_peer(timed, peer)[0] for peer in peers.values())] for _ in range(rounds)]
    ).T.tolist()
    report(work, times[0], dict(zip(peers, times[1:], strict=True)))


def harbour(dota: str) -> tuple[np.ndarray, Annotation]:
    """BGR pixels and labels of DOTA's P0706."""
    image = open_image(Path(dota, "train/images/P0706.png"))
    entries = read_dota(Path(dota, "train/labelTxt/P0706.txt"), ClassNames(None), image.shape)
    return image.read()[..., ::-1].copy(), annotation_of(entries)


def nms(folder: Path, dota: str, **_: Any) -> None:
    """Jittered copies of the harbour's objects, at IoU 0.3."""
    objects, random = harbour(dota)[1].boxes().float(), torch.Generator().manual_seed(0)
    for count in (300, 2000, 10_000, 30_000):
        boxes = objects[torch.randint(len(objects), (count,), generator=random)]
        boxes += torch.randn(count, 5, generator=random) * torch.tensor([2, 2, 1, 0.5, 0.05])
        boxes, scores = boxes.abs().to(DEVICE), torch.rand(count, generator=random).to(DEVICE)
        rectangles = [((x, y), (w, h), np.degrees(angle)) for x, y, w, h, angle in boxes.tolist()]
        opencv = {"OpenCV": partial(cv2.dnn.NMSBoxesRotated, rectangles, scores.tolist(), 0, 0.3)}
        stock = {"stock": partial(TorchNMS.fast_nms, boxes, scores, 0.3, iou_func=batch_probiou)}
        ours = partial(rotated_nms, boxes, scores, 0.3)
        ours()
        race(f"NMS, {count:,} boxes", ours, {**(stock if ON_GPU else opencv)}, 5)


def scene(folder: Path, nwpu: str, weights: str, **_: Any) -> None:
    """A 4,096 px GeoTIFF to GeoJSON, in 640 px tiles. Each peer's batch is first chosen on a corner of it."""
    pixels, _truth, names = nwpu_patchwork(Path(nwpu), 4096)
    path, slicers, model = write_raster(folder / "scene.tif", pixels), Slicers(weights), rsyolo.YOLO(weights)

    def through(slicer: Callable[..., Annotation], batch: int) -> None:
        with rasterio.open(path) as file:
            found = slicer(np.dstack(file.read()), batch)
        (folder / "peer.geojson").write_text(json.dumps(to_geojson(found, names, open_image(path).georeference)))

    peers, corner = {}, pixels if ON_GPU else pixels[:1152, :2176]
    for name, slicer in (("SAHI", slicers.sahi), ("supervision", slicers.supervision)):
        slicer(pixels[:640, :640])
        batch = min((1, 4, 8, *[16, 32] * ON_GPU), key=lambda batch: timed(slicer, corner, batch)[0])
        peers[f"{name}, batch {batch}"] = partial(through, slicer, batch)
    for label, options in PRECISIONS.items():
        ours = partial(model.predict, path, save_as="geojson", project=folder, **options)
        model.predict(pixels[:1152, :1152], tile=640, **options)
        race(f"A scene, file to GeoJSON{label}", ours, {**peers})


def write_tiles(folder: Path, tiles: list[tuple[np.ndarray, Annotation]], names: list[str]) -> Path:
    for kind in ("images", "labels"):
        (folder / kind).mkdir(parents=True)
    for number, (pixels, objects) in enumerate(tiles):
        cv2.imwrite(str(folder / f"images/{number}.jpg"), pixels)
        (folder / f"labels/{number}.txt").write_text(to_yolo(objects, pixels.shape[:2]))
    (folder / "data.yaml").write_text(
        yaml.safe_dump({"path": str(folder), "train": "images", "val": "images", "names": names})
    )
    return folder / "data.yaml"


def val(folder: Path, dota: str, weights: str, **_: Any) -> None:
    """Eight 1,024 px tiles of the harbour, or 64 on a GPU, with every object labelled as a ship."""
    (pixels, objects), tiles = harbour(dota), []
    ours, stock = rsyolo.YOLO(weights), ultralytics.YOLO(weights)
    names = list(ours.names.values())
    for corner in np.random.default_rng(0).integers(
        np.subtract(pixels.shape[1::-1], 1024), size=(64 if ON_GPU else 8, 2)
    ):
        moved = objects.moved(-corner)
        inside = moved.corners[((moved.corners >= 0) & (moved.corners <= 1024)).all((1, 2))]
        window = pixels[corner[1] : corner[1] + 1024, corner[0] : corner[0] + 1024]
        tiles.append((window, Annotation.of(inside, [names.index("ship")] * len(inside))))
    options = {"data": write_tiles(folder / "val", tiles, names), "imgsz": 1024, "plots": False, "project": folder}
    race("Validation of dense tiles", partial(ours.val, **options), {"stock": partial(stock.val, **options)})


def picture(folder: Path, dota: str, weights: str, **_: Any) -> None:
    pixels = harbour(dota)[0][:1024, :1024].copy()
    ours, stock = (partial(kind(weights).predict, pixels, imgsz=1024) for kind in (rsyolo.YOLO, ultralytics.YOLO))
    for label, options in PRECISIONS.items():
        count, _theirs = len(next(iter(ours(**options)))), stock()
        race(f"One 1,024 px picture{label}, {count} detections", partial(ours, **options), {"stock": stock}, 15)


def _steps(model: Any, **options: Any) -> tuple[list[float], float]:
    """Seconds a picture in each of some stretches of the whole training loop, after a first that warms it up."""
    stamps, length = [], 20 if ON_GPU else 1

    def stamp(_: Any) -> None:
        stamps.append(timed(lambda: None) and time.perf_counter())
        if len(stamps) > (ROUNDS + 1) * length:
            raise StopIteration

    model.add_callback("on_train_batch_end", stamp)
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
    with suppress(StopIteration):
        model.train(**options)
    seconds = np.diff(stamps[length::length]) / length / options["batch"]
    return seconds.tolist(), torch.cuda.max_memory_allocated() / 1e9 if ON_GPU else 0


def train(folder: Path, dota: str, **_: Any) -> None:
    """The harbour's pixels under random boxes, from scratch, at batch 4, or 16 on a GPU. Times are for a picture."""
    pixels, rng, batch = harbour(dota)[0][:1024, :1024], np.random.default_rng(0), 16 if ON_GPU else 4
    for count in (130, 1000):
        tiles = []
        for _tile in range(batch * (100 if ON_GPU else 5)):
            boxes = torch.from_numpy(rng.uniform((30, 30, 15, 6, 0), (994, 994, 45, 18, np.pi), (count, 5)))
            tiles.append((pixels, Annotation.of(to_corners(boxes).numpy(), rng.integers(2, size=count))))
        data = write_tiles(folder / str(count), tiles, ["a", "b"])
        options = {"data": data, "imgsz": 1024, "batch": batch, "pretrained": False, "plots": False, "project": folder}
        runs = {
            name: as_a_peer(_steps, ultralytics.YOLO(f"{name}.yaml"), **options)
            for name in ("yolo11n-obb", "yolo26n-obb")
        }
        ours, memory = _steps(rsyolo.YOLO("rs-yolo-obb-n.yaml"), **options)
        report(f"Training, {count:,} objects a tile", ours, {name: times for name, (times, _peak) in runs.items()})
        if ON_GPU:
            print(f"| Its peak memory in GB | | {min(peak for _times, peak in runs.values()):.1f} | {memory:.1f} | |")


if __name__ == "__main__":
    races: dict[str, Callable[..., None]] = {work.__name__: work for work in (nms, scene, val, picture, train)}
    words, given = parse_arguments(sys.argv[1:])
    if not given or not set(words) <= {*races, "shares"}:
        sys.exit(__doc__)
    keep_threads()
    print(f"{torch.cuda.get_device_name(DEVICE) if ON_GPU else 'CPU'}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as scratch:
        if "shares" in words:
            shares(Path(scratch), **given)
        else:
            print("| Work | Fastest peer | Its ms | rsyolo's ms | Ratio |\n|---|---|---|---|---|")
            for word in words or races:
                races[word](Path(scratch), **given)
