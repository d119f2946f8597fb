"""What a checkpoint brings with it to a new run."""

import shutil

import numpy as np
import pytest
import torch
import ultralytics
import yaml
from ultralytics.utils import ROOT

from rsyolo import YOLO, cli, hook
from rsyolo.catalog import CFG
from rsyolo.engine.start import transfer
from rsyolo.engine.training import new_run
from rsyolo.errors import UserError
from rsyolo.nn import build_network, load_spec
from tests.painted import paint_patchwork, write_layer, write_raster


def prepared(model, **options):
    """The trainer of a new run, which has not yet taken a step."""
    return new_run(model.model, model.card if model.is_trained else None, {"verbose": False, **options}, {})


@pytest.mark.parametrize("family", ["stock", *sorted(path.stem for path in (CFG / "models").glob("*.yaml"))])
def test_a_class_keeps_its_scores_under_another_number(family, tmp_path):
    stock = (ROOT / "cfg/models/11/yolo11-obb.yaml").read_text(encoding="utf-8")
    (tmp_path / "stock.yaml").write_text(f"rsyolo: 1\n{stock}", encoding="utf-8")
    spec = load_spec(f"{tmp_path / family if family == 'stock' else family}-n.yaml")
    old, new = (build_network(spec.model_copy(update={"nc": count})).eval() for count in (3, 4))
    with torch.no_grad():
        for stage in old.model:
            for rows in getattr(stage, "class_rows", list)():
                rows.layer.bias += torch.randn_like(rows.layer.bias)
        transfer(new, old.state_dict(), "old", ["car", "ship", "Storage tank"], ["storage_tank", "pier", "ship", "car"])
        images = torch.rand(1, 3, 64, 64)
        before, after = old(images)[0], new(images)[0]
    torch.testing.assert_close(after[:4], before[:4])
    # A softmax shares a little with the new class, so the old ones are compared with each other.
    torch.testing.assert_close(after[[7, 6]] * before[6], before[[4, 5]] * after[4], rtol=1e-4, atol=1e-12)
    assert not torch.allclose(before[4], before[6])


def test_a_dataset_that_numbers_its_classes_otherwise_loses_nothing(trained, bars, tmp_path):
    content = yaml.safe_load(bars.read_text()) | {"path": str(bars.parent), "names": ["cool", "warm"]}
    (data := tmp_path / "other.yaml").write_text(yaml.safe_dump(content | {"aliases": {0: "warm", 1: "cool"}}))
    options = {"data": data, "epochs": 1, "fraction": 8, "lr0": 1e-6, "plots": False, "project": tmp_path}
    assert YOLO(trained).train(**options).mean("AP50") > 0.7
    assert YOLO(trained).train(**options, cls_remap=False).mean("AP50") < 0.2


def test_weights_that_are_loaded_into_a_yaml_bring_their_names(trained, tiny_model, tmp_path):
    (tmp_path / "two.yaml").write_text(yaml.safe_dump(yaml.safe_load(tiny_model.read_text()) | {"nc": 2}))
    assert YOLO(tmp_path / "two.yaml").load(trained).names == {0: "warm", 1: "cool"}


def test_renamed_classes_keep_their_places(trained):
    old, new = YOLO(trained).model, build_network(YOLO(trained).model.spec)
    transfer(new, old.state_dict(), "old", ["warm", "cool"], ["暖", "冷"])
    torch.testing.assert_close(new.state_dict(), old.state_dict())


def test_tiling_zoom_bands_and_stretch_carry_over_unless_others_are_given(tiny_model, bars, tmp_path):
    pixels, objects = paint_patchwork(3)
    write_raster(tmp_path / "a.tif", np.dstack([pixels, pixels[..., :1]]).astype(np.uint16) * 8)
    write_layer(tmp_path / "a.geojson", [corners for _, corners in objects])
    part = {"images": "a.tif", "labels": "a.geojson"}
    (data := tmp_path / "a.yaml").write_text(
        yaml.safe_dump({"format": "vector", "complete": True, "train": part, "val": part})
    )
    model, common = YOLO(tiny_model), {"data": data, "project": tmp_path}
    model.train(tile=96, overlap=8, zooms=0.5, bands=[4, 3, 2], stretch=[0, 2040], epochs=1, plots=False, **common)
    assert prepared(model, **common).card == model.card
    assert prepared(model, bands=[1, 2, 3], **common).card.radiometry.bands == (1, 2, 3)
    assert prepared(model, imgsz=128, **common).card.framing.resize_up_to > 0
    assert (
        prepared(model, data=shutil.copy(data, tmp_path / "b.yaml"), project=tmp_path).card.radiometry.stretch is None
    )
    on_photos = prepared(model, data=bars, project=tmp_path).card.radiometry
    assert (on_photos.bands, on_photos.stretch) == (None, None)


def test_paths_among_a_model_yamls_defaults_stay_out_of_its_checkpoint(tiny_model, bars, tmp_path):
    content = yaml.safe_load(tiny_model.read_text()) | {"train": {"data": str(bars), "project": str(tmp_path)}}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(content))
    YOLO(tmp_path / "own.yaml").train(imgsz=64, epochs=1, fraction=4, plots=False)
    content = (tmp_path / "train/weights/best.pt").read_bytes()
    assert str(tmp_path.parent).encode() not in content


def test_resume_alone_takes_the_newest_run(tiny_model, bars, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    (model := YOLO(tiny_model)).add_callback("on_model_save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.train(data=bars, imgsz=64, epochs=2, fraction=4, plots=False, project=tmp_path)
    with pytest.raises(UserError, match="resume needs the run's checkpoint"):
        cli.run(["train", "resume=3", f"project={tmp_path}"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(ultralytics.utils.SETTINGS, "runs_dir", str(tmp_path))
        assert hook._takes_command(["train", "resume"])
        cli.run(["train", "resume"])
    assert len((tmp_path / "train/results.csv").read_text().splitlines()) == 3


def test_a_checkpoint_that_was_moved_asks_for_its_dataset(trained, tmp_path):
    with pytest.raises(UserError, match=r"was trained on bars\.yaml\. Give its path with data="):
        YOLO(shutil.copy(trained, tmp_path)).val()
