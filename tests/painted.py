"""Painted datasets whose labels are known exactly."""

import json

import cv2
import numpy as np
import rasterio
import rasterio.warp
import yaml


def corners_of(x, y, w, h, angle):
    """Written out apart from rsyolo.boxes, so that it can check it."""
    cos, sin = np.cos(angle), np.sin(angle)
    local = np.array([[-w, -h], [w, -h], [w, h], [-w, h]]) / 2
    return local @ np.array([[cos, sin], [-sin, cos]]) + (x, y)


def fill(pixels, corners, colour):
    cv2.fillConvexPoly(pixels, ((corners - 0.5) * 16).round().astype(np.int32), colour, cv2.LINE_8, shift=4)


def paint_bars(rng, size=192):
    """RGB noise with three to six bars that do not touch, at any angle: warm ones are class 0, cool ones class 1."""
    pixels = rng.integers(40, 110, (size, size, 3), dtype=np.uint8)
    bars = []
    for _ in range(rng.integers(3, 7)):
        for _ in range(30):
            w = rng.uniform(0.13, 0.33) * size
            x, y = rng.uniform(w / 2 + 2, size - w / 2 - 2, 2)
            if all(np.hypot(x - other[0], y - other[1]) > (w + other[2]) / 2 + 4 for other in bars):
                bars.append((x, y, w, max(w / rng.uniform(1.3, 4.5), 7), rng.uniform(0, np.pi), rng.integers(2)))
                break
    for *box, kind in bars:
        colour = rng.integers((200, 100, 20), (256, 200, 90)).tolist()
        fill(pixels, corners_of(*box), colour[::-1] if kind else colour)
    return pixels, [(kind, corners_of(*box)) for *box, kind in bars]


def write_bars(root, train, val, size=192):
    """A dataset in stock's YOLO-OBB layout. Gives the path of its YAML."""
    for seed, (split, count) in enumerate({"train": train, "val": val}.items()):
        rng = np.random.default_rng(seed)
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True)
        for number in range(count):
            pixels, bars = paint_bars(rng, size)
            cv2.imwrite(str(root / "images" / split / f"{number}.png"), pixels[..., ::-1])
            rows = [" ".join([str(kind), *(f"{v:.6f}" for v in (corners / size).ravel())]) for kind, corners in bars]
            (root / "labels" / split / f"{number}.txt").write_text("\n".join(rows))
    file = root / "bars.yaml"
    file.write_text(yaml.safe_dump({"train": "images/train", "val": "images/val", "names": {0: "warm", 1: "cool"}}))
    return file


UTM = {"crs": "EPSG:32617", "transform": rasterio.Affine(0.5, 0, 400_000, 0, -0.5, 3_000_000)}


def write_raster(path, pixels, tags=None, descriptions=None, driver="GTiff", **profile):
    """(height, width, bands) as a raster, by default in UTM at half a metre a pixel."""
    height, width, count = pixels.shape
    with rasterio.open(path, "w", driver, width, height, count, dtype=pixels.dtype, **UTM | profile) as file:
        if tags:
            file.colorinterp = [rasterio.enums.ColorInterp[tag] for tag in tags]
        if descriptions:
            file.descriptions = descriptions
        file.write(pixels.transpose(2, 0, 1))
    return path


def paint_patchwork(side, seed=7, size=96):
    """`side` x `side` pictures of bars as one scene, with each bar's class and corners."""
    rng, pixels, bars = np.random.default_rng(seed), np.empty((side * size, side * size, 3), np.uint8), []
    for top, left in np.ndindex(side, side):
        pixels[top * size : (top + 1) * size, left * size : (left + 1) * size], own = paint_bars(rng, size)
        bars += [(kind, corners + np.array([left, top]) * size) for kind, corners in own]
    return pixels, bars


def write_layer(path, polygons, properties=None, crs="EPSG:4326"):
    """Polygons in pixels of a raster in `UTM`, as GeoJSON in `crs`."""
    features = []
    for number, corners in enumerate(polygons):
        ring = np.transpose(UTM["transform"] * np.transpose([*corners, corners[0]]))
        geometry = rasterio.warp.transform_geom(UTM["crs"], crs, {"type": "Polygon", "coordinates": [ring.tolist()]})
        features.append(
            {"type": "Feature", "properties": properties[number] if properties else {}, "geometry": geometry}
        )
    named = {} if crs == "EPSG:4326" else {"crs": {"type": "name", "properties": {"name": crs}}}
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features} | named))
    return path
