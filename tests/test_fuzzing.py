"""Every parser that we wrote gets truncated and garbled input, and gives a result or a `UserError`, quickly."""

import json
import os
import random
import re
import time
import tracemalloc
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import yaml
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from rsyolo import YOLO, files
from rsyolo.arguments import parse_arguments
from rsyolo.data import Dataset
from rsyolo.data.detections import DetectionFiles
from rsyolo.engine.options import TrainOptions, parse_options
from rsyolo.errors import UserError
from rsyolo.imagery import Window, open_image
from rsyolo.labels import Annotation, to_coco, to_csv, to_dota, to_dota_detections, to_geojson, to_yolo
from tests.painted import corners_of, write_raster

SECONDS, BYTES = 5, 200e6
FIXTURES = Path(__file__).parent / "fixtures"
NAMES, SHAPE = ["airplane", "ship"], (64, 96)
OBJECTS = Annotation.of([corners_of(30, 30, 24, 8, 0.5), corners_of(60, 40, 20, 10, 0)], [0, 1], scores=[0.5, 0.75])
HOSTILE = [
    b"",
    b"-1",
    b"0",
    b"1e309",
    b"1e30",
    b"nan",
    b"9" * 30,
    b"null",
    b"true",
    b"[]",
    b"{}",
    b'"x"',
    b"[[]]",
    b"\0",
]
TOKEN = re.compile(rb'-?[\d.]+|"[^"]*"|\w+|\[[^][]*\]|\{[^{}]*\}|<(\w+)[^<>]*>[^<>]*</\1>')


def tags(**values):
    return "".join(f"<{key}>{value}</{key}>" for key, value in values.items())


def listed(*names):
    return [(name, SHAPE, OBJECTS) for name in names]


PERCENT = {"original_width": 96, "original_height": 64}
RECTANGLE = {"x": 10, "y": 10, "width": 20, "height": 10, "rotation": 30, "rectanglelabels": ["ship"]}
POLYGON = {"points": [[5, 5], [50, 5], [50, 40]], "polygonlabels": ["ship"]}
FAIR = "".join(tags(point=point) for point in ("5,5", "30,5", "30,20", "5,20", "5,5"))
LABELS = {
    "dota/a.txt": "imagesource:x\ngsd:0.5\n" + to_dota(OBJECTS, NAMES),
    "yolo/a.txt": to_yolo(OBJECTS, SHAPE) + "1 0.5 0.5 0.2 0.1\n",
    "nwpu/a.txt": "(5,5),(30,20),1\n(40,30),(60,50),2\n",
    "visdrone/a.txt": "5,5,20,10,1,1,0,0\n40,30,20,20,0,0,0,0\n",
    "voc/a.xml": tags(
        annotation=tags(size=tags(width=96, height=64))
        + tags(object=tags(name="ship", difficult=0, bndbox=tags(xmin=5, ymin=5, xmax=30, ymax=20)))
        + tags(object=tags(name="ship", robndbox=tags(cx=50, cy=30, w=20, h=8, angle=0.5)))
        + tags(object=tags(name="ship", polygon=tags(x1=5, y1=40, x2=30, y2=40, x3=30, y3=50, x4=5, y4=50)))
    ),
    "hrsc/a.xml": tags(
        HRSC_Image=tags(
            HRSC_Objects=tags(HRSC_Object=tags(Class_ID=1, mbox_cx=50, mbox_cy=30, mbox_w=20, mbox_h=8, mbox_ang=0.5))
        )
    ),
    "fair1m/a.xml": tags(annotation=tags(objects=tags(object=tags(possibleresult=tags(name="ship"), points=FAIR)))),
    "labelme/a.json": json.dumps(
        {
            "imageHeight": 64,
            "imageWidth": 96,
            "shapes": [
                {"label": "ship", "shape_type": kind, "points": [[20, 20], [30, 25], [20, 40]][:count]}
                for kind, count in (("polygon", 3), ("rectangle", 2), ("circle", 2))
            ],
        }
    ),
    "coco/all.json": json.dumps(to_coco(listed("a.tif"), NAMES)),
    "cvat/all.xml": '<annotations><image name="a.tif" width="96" height="64">'
    '<box label="ship" xtl="5" ytl="5" xbr="30" ybr="20" rotation="30"/><polygon label="ship" points="5,5;50,5;50,40"/>'
    '<ellipse label="ship" cx="50" cy="30" rx="9" ry="4"/></image></annotations>',
    "labelstudio/all.json": json.dumps(
        [
            {
                "data": {"image": "/data/upload/a.tif"},
                "annotations": [
                    {
                        "result": [
                            {"type": "rectanglelabels", "value": RECTANGLE, **PERCENT},
                            {"type": "polygonlabels", "value": POLYGON, **PERCENT},
                        ]
                    }
                ],
            }
        ]
    ),
    "csv/all.csv": to_csv(OBJECTS, NAMES, None, {"image": "a.tif"}),
    "vector/all.geojson": json.dumps(to_geojson(OBJECTS, NAMES, None, labels=True)),
}
DETECTIONS = {
    "Task1_ship.txt": to_dota_detections({"a": OBJECTS}, NAMES, True)["Task1_ship.txt"],
    "Task2_ship.txt": to_dota_detections({"a": OBJECTS}, NAMES, False)["Task2_ship.txt"],
    "found.json": json.dumps(to_coco(listed("a.tif"), NAMES, scores=True)),
    "results.json": json.dumps([{"image_id": "a", "category_id": 1, "bbox": [5, 5, 20, 10], "score": 0.5}]),
    "a.geojson": json.dumps(to_geojson(OBJECTS, NAMES, None)),
    "a.txt": to_yolo(OBJECTS, SHAPE, scores=True),
}


def damaged(content, seed):
    """`content` after a few cuts, changed bytes, repeated stretches, and values swapped for hostile ones."""
    luck = random.Random(seed)  # even over the file, where Hypothesis's own numbers would crowd its start
    for _ in range(luck.choice([1, 1, 1, 2, 3])):
        kind, at = luck.choice("sssssscbr"), luck.randint(0, len(content))
        if kind == "s" and (token := TOKEN.search(content, at)):
            content = content[: token.start()] + luck.choice(HOSTILE) + content[token.end() :]
        elif kind == "c":
            content = content[:at]
        elif kind == "r":
            content = content[:at] + content[at : at + 20] * luck.choice([0, 2, 500]) + content[at + 20 :]
        else:
            noise = luck.randbytes(luck.randint(1, 4))
            content = content[:at] + noise + content[at + len(noise) :]
    return content


def survives(path, read, examples=150):
    """`read` works on the file at `path` as it is, and on damaged copies gives a result or our own error."""
    assert read()

    @settings(max_examples=int(examples * float(os.environ.get("RSYOLO_FUZZ", 1))), phases=[Phase.generate])
    @given(st.integers(0, 2**32).map(partial(damaged, path.read_bytes())))
    def attempt(content):
        path.write_bytes(content)
        started, peak = time.process_time(), psutil.Process().memory_info().rss
        tracemalloc.start()
        try:
            with suppress(UserError):
                read()
            assert tracemalloc.get_traced_memory()[1] < BYTES
        finally:
            tracemalloc.stop()
        assert psutil.Process().memory_info().rss - peak < BYTES
        assert time.process_time() - started < SECONDS

    attempt()


def dataset(folder, name, text):
    """The YAML of a dataset of one picture with the labels `text`, and their file."""
    write_raster(folder / "a.tif", np.ones((*SHAPE, 3), np.uint8))
    (file := folder / name).parent.mkdir()
    file.write_text(text)
    part = {"images": "a.tif", "labels": name if file.stem == "all" else file.parent.name}
    described = {"format": file.parent.name, "names": NAMES, "train": part, "val": dict(part), "tile": 64}
    (folder / "data.yaml").write_text(yaml.safe_dump(described, default_flow_style=None))
    return folder / "data.yaml", file


def objects_in(data):
    split = Dataset(data).split("train")
    assert all(np.isfinite(picture.objects.boxes().numpy()).all() for picture in split.pictures)
    return split.object_count()


@pytest.mark.parametrize("name", LABELS)
def test_labels(name, tmp_path):
    data, file = dataset(tmp_path, name, LABELS[name])
    survives(file, lambda: objects_in(data))


@pytest.mark.parametrize("name", DETECTIONS)
def test_detections(name, tmp_path):
    labelled = Dataset(dataset(tmp_path, "dota/a.txt", LABELS["dota/a.txt"])[0])
    (file := tmp_path / "found" / name).parent.mkdir()
    file.write_text(DETECTIONS[name])
    survives(file, lambda: len(DetectionFiles.at(file).read(labelled, labelled.split("val"))[0]))


def test_a_dataset_yaml(tmp_path):
    data, _ = dataset(tmp_path, "dota/a.txt", LABELS["dota/a.txt"])
    survives(data, lambda: objects_in(data))


@pytest.mark.parametrize("name", ["tiny-obb.yaml", "tiny-two-stage.yaml", "format-1.pt"])
def test_models(name, tmp_path):
    (file := tmp_path / name).write_bytes((FIXTURES / name).read_bytes())
    survives(file, lambda: YOLO(file).names, examples=40)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.webp", "a.tif", "a.vrt"])
def test_pictures(name, tmp_path):
    pixels, file = np.arange(144, dtype=np.uint8).reshape(6, 8, 3), tmp_path / name
    write_raster(tmp_path / "a.tif", pixels)
    if name == "a.vrt":
        source = tags(SimpleSource='<SourceFilename relativeToVRT="1">a.tif</SourceFilename>' + tags(SourceBand=1))
        band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
        file.write_text(f'<VRTDataset rasterXSize="8" rasterYSize="6">{band}</VRTDataset>')
    elif name != "a.tif":
        cv2.imwrite(str(file), pixels)

    def read():
        image = open_image(file)
        try:
            return image.read(Window(0, 0, min(image.shape[1], 8), min(image.shape[0], 6))).size, image.georeference
        finally:
            image.close()

    survives(file, read, examples=80)


def test_a_command_line(tmp_path):
    (file := tmp_path / "line").write_text(
        "train lr0=0.01 zooms=[0.5, 1] imgsz=(64,64) device=0,1 bands=[3,2,1] name=a"
    )
    survives(file, lambda: parse_options(TrainOptions, parse_arguments(file.read_text("latin-1").split(" "))[1]))


def doubling(line):
    return "k0: &k0 {a: 1, b: 2}\n" + "".join(f"k{n + 1}: &k{n + 1} {line.replace('#', f'*k{n}')}\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (doubling("[#, #, #, #]"), "more than 1,000,000 values"),
        (doubling("{<<: [#, #, #, #]}"), "more than 100,000 entries|is missing"),  # a newer PyYAML does not copy them
        ("a: &a [*a]", "nested more than 32 deep"),
        ("a: " + "[" * 5000, "nested more than 32 deep"),
        ("#" * (5 << 20), "the limit is 4"),
        ("backbone: []\nhead: [[-1, 1000000, Conv, [8]]]", "less than or equal to 100"),
        ("backbone: []\nhead: [[-1, 1, Conv, [100000000, 3]]]", "limit of 1,000,000,000 parameters"),
    ],
    ids=["aliases", "merges", "itself", "brackets", "bytes", "repeats", "parameters"],
)
def test_a_yaml_past_a_limit_is_refused(text, message, tmp_path):
    (tmp_path / "a.yaml").write_text(f"rsyolo: 1\n{text}")
    with pytest.raises(UserError, match=message):
        YOLO(tmp_path / "a.yaml")


def test_labels_and_pictures_past_a_limit_are_refused_unread(tmp_path):
    data, file = dataset(tmp_path, "voc/a.xml", "")
    with file.open("wb") as sparse:
        sparse.truncate(files.MOST_TEXT + (1 << 20))
    with pytest.raises(UserError, match="257 MB, and the limit is 256"):
        objects_in(data)
    (tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="2000000000" rasterYSize="9"><VRTRasterBand/></VRTDataset>'
    )
    with pytest.raises(UserError, match="2,000,000 px a side"):
        open_image(tmp_path / "a.vrt")
