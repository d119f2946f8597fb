"""The docs' commands and programs, run as they are written, but for shorter training."""

import ast
import re
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pytest
import shapely
import torch

from rsyolo import YOLO, cli
from rsyolo.arguments import parse_arguments
from rsyolo.engine import options, plugins
from rsyolo.engine.training import with_recipe
from rsyolo.errors import UserError
from rsyolo.nn import registry
from tests.painted import UTM, paint_patchwork, write_raster
from tests.programs import succeed

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "bash") for line in block.splitlines()]
    return [words[1:] for words in lines if words[:1] in (["yolo"], ["rsyolo"])]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ultralytics.cfg.TESTS_RUNNING", False)  # or stock puts runs beside its own code


def test_the_tutorial_ends_with_a_layer_on_the_objects(trained):
    pixels, bars = paint_patchwork(8)
    write_raster(Path("harbour.tif"), pixels)
    on_map = [shapely.Polygon(np.transpose(UTM["transform"] * corners.T)) for _, corners in bars]
    checked = shapely.box(400_000, 3_000_000 - 288, 400_000 + 384, 3_000_000)
    drawn = [number for number, outline in enumerate(on_map) if checked.contains(outline)]
    for layer, shapes, kinds in (
        ("objects", [on_map[n] for n in drawn], [("warm", "cool")[bars[n][0]] for n in drawn]),
        ("checked", [checked], [""]),
    ):
        about = {"layer": layer, "crs": UTM["crs"], "geometry_type": "Polygon"}
        pyogrio.raw.write("labels.gpkg", shapely.to_wkb(shapes), [np.array(kinds, object)], ["class"], **about)
    Path("harbour.yaml").write_text(*blocks("tutorial.md", "yaml"))

    check, train, predict = commands("tutorial.md")
    cli.run(check)
    assert Path("runs/obb/check/train_labels.jpg").exists()
    cli.run([*train, "time=0.0003"])
    assert Path("runs/obb/train/misses.jpg").exists()
    # A second of training finds nothing, so a model that has learnt the bars takes its place.
    shutil.copy(trained, "runs/obb/train/weights/best.pt")
    cli.run(predict)
    about, _, shapes, _ = pyogrio.raw.read("runs/obb/predict/harbour.gpkg")
    assert {"class", "confidence", "length_m", "width_m", "bearing"} <= set(about["fields"])
    found = shapely.centroid(shapely.from_wkb(shapes))
    assert np.mean([shapely.contains(outline, found).any() for outline in on_map]) > 0.8


def test_the_plugin_page_and_a_checkpoint_that_names_a_missing_plugin(bars, monkeypatch):
    def forget():
        monkeypatch.setattr(plugins, "_loaded", [])
        monkeypatch.setattr(registry, "_REGISTRY", dict(shipped))

    shipped = dict(registry._REGISTRY)
    Path("my.py").write_text(*blocks("extending.md", "python"))
    Path("mine.yaml").write_text(*blocks("extending.md", "yaml"))
    Path("my.yaml").write_text(f"{bars.read_text()}path: {bars.parent}\n")
    for command in commands("extending.md"):
        forget()
        cli.run([*command, *["epochs=1", "imgsz=64", "plots=False"] * (command[0] == "train")])
    assert len(list(Path().glob("runs/obb/val*/metrics.json"))) == 2

    forget()
    Path("my.py").write_text("raise SystemExit('it was imported')")
    with pytest.raises(UserError, match=r"needs Gate, FewAnchors, SquaredIoU from a plug-in.*plugins=my\.py"):
        YOLO("runs/obb/train/weights/best.pt")
    with pytest.raises(UserError, match=r'no module is called "Gate"'):
        YOLO("mine.yaml")


def test_the_example_without_pytorch_gives_the_checkpoints_boxes(trained, tmp_path):
    shutil.copy(trained, "best.pt")
    write_raster(Path("harbour.tif"), paint_patchwork(3)[0])
    cv2.imwrite("picture.png", cv2.resize(paint_patchwork(1)[0][:80, :, ::-1], None, fx=1.5, fy=1.5))
    for command in commands("deploying.md"):
        cli.run(command)
    assert Path("runs/obb/predict/harbour.geojson").exists()
    (example,) = blocks("deploying.md", "python")
    printed = succeed("python", "-c", f"{example}\nimport sys\nassert 'torch' not in sys.modules", cwd=tmp_path)
    rows, (expected,) = [line.split(" ", 2) for line in printed.splitlines()], YOLO("best.pt")("picture.png")
    assert [name for name, _, _ in rows] == [expected.names[int(kind)] for kind in expected.obb.cls] != []
    corners = torch.tensor([ast.literal_eval(text) for _, _, text in rows])
    assert torch.cdist(corners, expected.obb.xyxyxyxy).amin(2).max() < 0.2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_has_options_of_its_mode_and_every_link_leads_somewhere(page):
    kinds = {name: kind for kind, name in options._MODES.items()}
    for command in commands(page):
        if not any(word.startswith("[") or "|" in word for word in command):  # a synopsis
            (mode, *flags), given = parse_arguments(command)
            given = with_recipe(given) | dict.fromkeys(flags, True)
            options.parse_options(
                kinds[mode], {k: v for k, v in given.items() if k not in ("model", "plugins", "source")}
            )
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / (file or page.name)).read_text("utf-8"), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings]
