"""Merging, memory, checking, scoring and model sizes. docs/benchmarks.md has the results; speed.py has the rest.

python -m scripts.benchmark scenes NWPU_FOLDER STOCK_WEIGHTS   # needs the extra `bench`
python -m scripts.benchmark large | check | score | models
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import cv2
import numpy as np
import rasterio
import shapely
import torch

from rsyolo import YOLO
from rsyolo.boxes import to_corners
from rsyolo.catalog import CFG
from rsyolo.engine.datasets import check_dataset
from rsyolo.engine.hardware import choose_device
from rsyolo.labels import Annotation
from rsyolo.metrics import match_scene, score
from rsyolo.nn import load_spec
from scripts.patchwork import nwpu_patchwork
from scripts.peers import Slicers, timed
from tests.painted import UTM, paint_patchwork


def scenes(folder: Path, nwpu: str, weights: str) -> None:
    """Right and false detections at confidence 0.25 on a 4,096 px patchwork, in 640 px tiles that overlap by 128."""
    pixels, truth, names = nwpu_patchwork(Path(nwpu), 4096)
    ours, slicers = YOLO(weights), Slicers(weights)
    print(f"{len(truth)} objects\n| Tool | AP50 | Right | False |")
    runs = {
        "SAHI": slicers.sahi,
        "supervision": slicers.supervision,
        "rsyolo": lambda rgb: ours(rgb[..., ::-1])[0].annotation(),
        "rsyolo, half=False": lambda rgb: ours(rgb[..., ::-1], half=False)[0].annotation(),
    }
    for name, run in runs.items():
        matches = match_scene(truth, run(pixels))
        right, false = ((matches.verdicts[:, 0] == verdict).sum() for verdict in (1, 0))
        print(f"| {name} | {score([matches], names).mean('AP50'):.3f} | {right} | {false} |")


def _predict_alone(scene: Path, weights: str) -> None:
    import resource  # not on Windows

    model, stamps = YOLO(weights), []
    model.model.register_forward_hook(lambda _, inputs, __: stamps.extend([time.perf_counter()] * len(inputs[0])))
    seconds, (result,) = timed(model, scene, tile=1024, overlap=200, save=True, project=scene.parent)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    tiles, each = len(stamps), (stamps[-1] - stamps[0]) / (len(stamps) - 1) * 1000
    print(
        f"| {result.orig_shape[0]:,} | {tiles:,} | {each:.0f} | {seconds:.0f} | {len(result):,} | {peak:.2f} |",
        flush=True,
    )


def large(folder: Path, weights: str = "tests/fixtures/format-1.pt") -> None:
    """Time and peak memory of a new process, from a GeoTIFF with no empty tile to its GeoJSON and overview."""
    patch = np.random.default_rng(0).integers(40, 110, (3, 2000, 2000), dtype=np.uint8)
    patch[:, :480, :480] = paint_patchwork(5)[0].transpose(2, 0, 1)
    print("| Side | Tiles | ms a tile | Seconds in all | Detections | Peak GB |", flush=True)
    for side in (4000, 40_000):
        profile = {"dtype": "uint8", "tiled": True, "blockxsize": 400, "blockysize": 400, "bigtiff": "yes", **UTM}
        with (
            rasterio.Env(GDAL_CACHEMAX=64 << 20),
            rasterio.open(folder / "a.tif", "w", "GTiff", side, side, 3, **profile) as file,
        ):
            for top, left in np.ndindex(side // 2000, side // 2000):
                file.write(patch, window=rasterio.windows.Window(left * 2000, top * 2000, 2000, 2000))
        process = multiprocessing.get_context("spawn").Process(target=_predict_alone, args=(folder / "a.tif", weights))
        process.start()
        process.join()


def _random_corners(rng: np.random.Generator, count: int, spread: float) -> np.ndarray:
    boxes = rng.uniform((50, 50, 20, 10, 0), (spread - 50, spread - 50, 60, 25, np.pi), (count, 5))
    return to_corners(torch.from_numpy(boxes)).numpy()


def check(folder: Path) -> None:
    """`rsyolo check` without plots, against stock's first scan of 20,000 pictures with 200,000 objects."""
    from ultralytics.data import YOLODataset

    rng = np.random.default_rng(0)
    picture = cv2.imencode(".jpg", cv2.resize(rng.integers(256, size=(40, 40, 3), dtype=np.uint8), (640, 640)))[
        1
    ].tobytes()
    for split, count in (("train", 16_000), ("val", 4000)):
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for number, corners in enumerate(_random_corners(rng, 10 * count, 640).reshape(count, 10, 8) / 640):
            comment = rng.bytes(int(rng.integers(1, 20_000)))  # files differ in size and content, as real ones do
            header = b"\xff\xd8\xff\xfe" + (len(comment) + 2).to_bytes(2) + comment
            (folder / f"images/{split}/{number}.jpg").write_bytes(header + picture[2:])
            np.savetxt(folder / f"labels/{split}/{number}.txt", np.c_[rng.integers(2, size=10), corners], "%.6g")
    (folder / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b]\n")
    data = {"names": {0: "a", 1: "b"}, "channels": 3}
    theirs, _ = timed(
        lambda: [YOLODataset(folder / "images" / s, data=data, task="obb", augment=False) for s in ("train", "val")]
    )
    ours, _ = timed(check_dataset, data=folder / "data.yaml", plots=False, project=folder)
    print(f"stock {theirs:.1f} s, rsyolo {ours:.1f} s: {theirs / ours:.1f} times as fast")


def _shapely_loop(truth: Annotation, found: Annotation) -> int:
    """As the DOTA devkit does it: hulls pick each detection's candidates, and then polygons are compared."""
    polygons, (low, high), taken = shapely.polygons(truth.corners), truth.hulls(), set()
    for row in np.argsort(-found.scores):
        corners = found.corners[row]
        near = np.flatnonzero(
            (truth.classes == found.classes[row]) & ((low < corners.max(0)) & (high > corners.min(0))).all(1)
        )
        own = shapely.Polygon(corners)
        shared = [own.intersection(polygons[k]).area for k in near]
        ious = [area / (own.area + polygons[k].area - area) for k, area in zip(near, shared, strict=True)]
        if ious and max(ious) > 0.5:
            taken.add(near[np.argmax(ious)])
    return len(taken)


def scoring(folder: Path) -> None:
    """Every figure at ten thresholds, against a loop that only matches at one. A scene has 300 objects."""
    rng, pairs = np.random.default_rng(0), []
    for _ in range(1000):
        truth = Annotation.of(_random_corners(rng, 300, 2000), rng.integers(5, size=300))
        copies = rng.integers(300, size=2500)
        near = truth.corners[copies] + rng.normal(0, 3, (2500, 1, 2)) + rng.normal(0, 1, (2500, 4, 2))
        corners, classes = (
            np.r_[near, _random_corners(rng, 2500, 2000)],
            np.r_[truth.classes[copies], rng.integers(5, size=2500)],
        )
        pairs.append((truth, Annotation.of(corners, classes, scores=rng.random(5000))))
    ours, tenfold = (
        timed(lambda some: score([match_scene(*p) for p in some], list("abcde")), pairs[:n])[0] for n in (100, 1000)
    )
    loop, right = timed(lambda: sum(_shapely_loop(*pair) for pair in pairs[:100]))
    assert right == sum((match_scene(*pair).verdicts[:, 0] == 1).sum() for pair in pairs[:100])
    print(f"500,000 detections: loop {loop:.1f} s, rsyolo {ours:.2f} s: {loop / ours:.1f} times as fast")
    print(f"Ten times the scenes: {tenfold:.1f} s, or {tenfold / ours:.1f} times as long")


def models(folder: Path, *names: str) -> None:
    """Parameters, FLOPs and the median time of the network alone, on one 640 px picture."""
    every = [
        f"{path.stem}-{scale}.yaml"
        for path in sorted((CFG / "models").glob("*.yaml"))
        for scale in load_spec(path).scales
    ]
    print("| Model | M parameters | GFLOPs | ms |")
    for name in names or every:
        model, device = YOLO(name).to(None), choose_device(None)
        _, count, _, cost = model.info(verbose=False)
        network = model.model.to(memory_format=torch.channels_last)
        image = torch.rand(1, 640, 640, 3, device=device).permute(0, 3, 1, 2)
        with torch.no_grad():
            times = [timed(lambda run, x: run(x).cpu(), network, image)[0] for _ in range(4)]
        print(f"| {name} | {count / 1e6:.1f} | {cost:.1f} | {np.median(times[1:]) * 1000:.0f} |", flush=True)


if __name__ == "__main__":
    benchmarks: dict[str, Callable[..., None]] = {
        "scenes": scenes,
        "large": large,
        "check": check,
        "score": scoring,
        "models": models,
    }
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    print(f"{choose_device(None)}, {torch.get_num_threads()} threads", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        benchmarks[sys.argv[1]](Path(scratch), *sys.argv[2:])
