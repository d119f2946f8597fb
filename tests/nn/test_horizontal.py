import ast
import math

import numpy as np
import onnx
import pytest
import torch
import torchvision
import ultralytics
import yaml
from ultralytics.nn.tasks import OBBModel, yaml_model_load
from ultralytics.utils import DEFAULT_CFG

from rsyolo import YOLO, cli
from rsyolo.assign import FCOS, AnchorGrid, AnchorRatio, Targets
from rsyolo.assign.autoanchor import Autoanchor, best_possible_recall
from rsyolo.boxes import rotated_nms, to_hulls
from rsyolo.catalog import CFG
from rsyolo.engine.options import TrainOptions, parse_options
from rsyolo.engine.schedule import rate_factor
from rsyolo.engine.training import with_recipe
from rsyolo.labels import ClassNames, annotation_of, read_dota, read_voc
from rsyolo.losses import QFL, CIoU, Focal
from rsyolo.nn import FMM, build_network, load_spec
from rsyolo.nn.cost import parameter_count
from tests.oracles import box, random_boxes

ANCHORS = torch.tensor([10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326.0]).view(9, 2)
RETINA_HEAD = "RetinaHead, [$depth, {sizes: [4, 5.04, 6.35], ratios: [0.5, 1, 2], angle: none}]"


def one(boxes):
    return Targets(boxes, torch.zeros(len(boxes)).long(), torch.zeros(len(boxes)).long())


def edited(folder, family, *edits):
    text = (CFG / "models" / f"{family}.yaml").read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (folder / "edited.yaml").write_text(text)
    return folder / "edited-n.yaml"


def test_yolov5s_has_the_originals_parameter_count():
    assert parameter_count(build_network(load_spec("rs-yolov5-s.yaml"))) == 7_276_605


def test_ciou_is_torchvisions_and_right_on_paper():
    a, b = (random_boxes(50, 40, seed) * torch.tensor([1, 1, 1, 1, 0]) for seed in (0, 1))
    torch.testing.assert_close(CIoU()(a, b, b), 1 - torchvision.ops.complete_box_iou(to_hulls(a), to_hulls(b)).diag())
    # IoU 1/3, and centres 5 apart in a box of 15 x 10.
    assert CIoU()(box(5, 0, 10, 10), box(0, 0, 10, 10), None).item() == pytest.approx(2 / 3 + 25 / 325)


def test_focal_is_torchvisions_and_qfl_on_hard_targets_is_focal_without_alpha():
    logits, targets = torch.linspace(-9, 9, 60).view(20, 3), (torch.arange(60).view(20, 3) % 4 == 0).float()
    torch.testing.assert_close(Focal()(logits, targets), torchvision.ops.sigmoid_focal_loss(logits, targets).sum(1))
    torch.testing.assert_close(QFL()(logits, targets), torchvision.ops.sigmoid_focal_loss(logits, targets, -1).sum(1))
    assert Focal()(torch.zeros(1, 1), torch.ones(1, 1)).item() == pytest.approx(0.25 * 0.5**2 * math.log(2))
    assert QFL()(torch.zeros(1, 1), torch.full((1, 1), 0.5)).item() == 0


def test_each_part_of_fmm_sees_one_cell_further_than_the_last():
    block, features = FMM(64, 64, se=False).eval(), torch.rand(1, 64, 9, 9, requires_grad=True)
    for weight in block.parameters():
        weight.data.abs_()  # so that no ReLU hides a path
    joined = []
    block.conv3.register_forward_pre_hook(lambda _, inputs: joined.append(inputs[0]))
    block(features)
    reach = [torch.autograd.grad(p[..., 4, 4].sum(), features, retain_graph=True)[0] for p in joined[0].chunk(4, 1)]
    assert [int((gradient[0, 0] != 0).sum()) for gradient in reach] == [1, 9, 25, 49]


@pytest.mark.parametrize(
    ("family", "edits"),
    [
        ("rs-ustdnet", [("deform: true, se: true", "deform: false, se: false")]),
        ("rs-ustdnet", [("FMMResNet", "Timm"), (", {deform: true, se: true, depthwise: false}", "")]),
        ("rs-ustdnet", [("PointHead, [$depth]", RETINA_HEAD), (": FCOS", ": MaxIoU"), ("QFL, beta", "Focal, gamma")]),
        ("rs-yolov5", [("type: CIoU", "type: GIoU"), ("type: Focal", "type: BCE")]),
    ],
)
def test_the_papers_ablations_are_yaml_choices(tmp_path, family, edits):
    model = YOLO(edited(tmp_path, family, *edits))
    assert model.task == "detect"
    assert model.model(torch.rand(1, 3, 64, 64)).shape[1] == 4 + len(model.names)
    losses = model.model.train()(torch.rand(2, 3, 64, 64), one(box(30, 30, 30, 12))).losses
    assert all(0 < loss < math.inf for loss in losses.values())


def test_fcos_gives_a_point_to_the_smallest_box_on_the_level_that_reaches_its_sides():
    grid = AnchorGrid([(32, 32), (16, 16)], [8, 16], torch.tensor([[1.0, 1, 0]]))
    found = FCOS()(grid, one(torch.cat([box(128, 128, 200, 200), box(40, 40, 14, 14), box(40, 40, 30, 30)])))
    assert found.objects.bincount().tolist() == [144, 4, 12]
    assert grid.level_of(found.anchors[found.objects == 0]).unique().tolist() == [1]


def test_a_cell_and_its_two_nearest_neighbours_answer_with_the_anchors_that_fit():
    grid = AnchorGrid([(8, 8)], [8], torch.tensor([[2.0, 2, 0], [20, 2, 0]]))
    found = AnchorRatio()(grid, one(box(26, 30, 20, 20)))
    assert sorted(grid.boxes[found.anchors, :3].tolist()) == [[20, 28, 16], [28, 28, 16], [28, 36, 16]]


def test_autoanchor_leaves_good_anchors_alone():
    assert Autoanchor()(random_boxes(500, 1, seed=0, sides=(20, 200))[:, 2:4], ANCHORS) is ANCHORS


def test_autoanchor_fits_tiny_thermal_objects_and_a_seed_repeats_it(real_data):
    names = ClassNames(None, ignore=["DontCare"])
    labels = [annotation_of(read_voc(path, names)) for path in sorted((real_data / "hit-uav/Annotations").iterdir())]
    sizes = torch.from_numpy(np.concatenate([np.ptp(one.corners[one.classes >= 0], axis=1) for one in labels])).float()
    first, again = (Autoanchor()(sizes, 4 * ANCHORS, seed=3) for _ in range(2))
    assert best_possible_recall(sizes, 4 * ANCHORS) < 0.9
    assert best_possible_recall(sizes, first) > 0.98
    assert torch.equal(first, again)


def test_new_anchors_travel_in_the_checkpoint_and_the_onnx_file(bars, tmp_path, monkeypatch):
    lines = []
    monkeypatch.setattr(ultralytics.utils.LOGGER, "info", lines.append)
    model = YOLO(
        edited(
            tmp_path,
            "rs-yolov5",
            ("10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59", "300, " * 5 + "300], [" + "300, " * 4 + "300"),
        )
    )
    model.train(data=bars, imgsz=64, epochs=1, fraction=8, plots=False, project=tmp_path)
    assert any(line.startswith("Autoanchor") and "before, 1.000 after" in line for line in lines)
    anchors = YOLO(model.trainer.best).model.model[-1].anchors
    assert anchors.max() < 40
    metadata = {entry.key: entry.value for entry in onnx.load(model.export()).metadata_props}
    assert ast.literal_eval(metadata["anchors"]) == anchors.tolist()


def test_yolov5_pads_the_short_side_only_to_a_multiple_of_32():
    model, shapes = YOLO("rs-yolov5-n.yaml"), []
    model.model.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[2:]))
    (result,) = model(np.tri(500, 1000, dtype=np.uint8), imgsz=320, conf=0)
    assert shapes == [(160, 320)]
    assert result.obb is None
    assert 0 <= result.boxes.xyxy.min() < result.boxes.xyxy[:, 3].max() <= 500


def test_the_recipes_rates():
    ustdnet, yolov5 = (
        parse_options(TrainOptions, with_recipe({"cfg": f"{name}.yaml"}))
        for name in ("ustdnet", "yolov5-remote-sensing")
    )
    rates = [ustdnet.lr0 * rate_factor(ustdnet, 1000 * epoch, 1000, epoch / 16) for epoch in range(1, 16)]
    assert rates == pytest.approx([1e-3] * 11 + [1e-4] * 3 + [1e-5])
    assert (yolov5.batch, yolov5.lr0, yolov5.epochs, yolov5.mosaic) == (4, 0.01, 1000, 1)


def stock_copy(folder, fmm):
    content = yaml.safe_load((ultralytics.utils.ROOT / "cfg/models/11/yolo11-obb.yaml").read_text(encoding="utf-8"))
    if fmm:
        content["backbone"][6] = [-1, 1, "FMM", [512]]
    (folder / "yolo11n-obb-mine.yaml").write_text(yaml.safe_dump(content | {"rsyolo": 1}))
    return folder / "yolo11n-obb-mine.yaml"


def test_a_copy_of_a_stock_yaml_gives_stocks_output_and_losses(tmp_path):
    ours, stock = (
        YOLO(stock_copy(tmp_path, fmm=False)).model,
        OBBModel(yaml_model_load("yolo11n-obb.yaml"), verbose=False),
    )
    stock.args = DEFAULT_CFG
    ours.load_state_dict(stock.state_dict())
    images, target = torch.rand(2, 3, 64, 64), box(30, 30, 30, 12, degrees=30)
    batch = {
        "img": images,
        "batch_idx": torch.zeros(1),
        "cls": torch.zeros(1),
        "bboxes": target / torch.tensor([64, 64, 64, 64, 1]),
    }
    torch.testing.assert_close(ours.eval()(images), stock.eval()(images)[0])
    losses = ours.train()(images, one(target)).losses
    torch.testing.assert_close(torch.stack(list(losses.values())) * 2, stock.train().loss(batch)[0])


def test_a_stock_yaml_with_an_fmm_block_trains_and_exports(bars, tmp_path):
    model = stock_copy(tmp_path, fmm=True)
    assert type(ultralytics.YOLO(model)) is YOLO
    cli.run(["train", f"model={model}", f"data={bars}", "epochs=1", "imgsz=64", "fraction=8", f"project={tmp_path}"])
    cli.run(["export", "format=onnx", f"project={tmp_path}"])
    assert "train/dfl_loss" in (tmp_path / "train/results.csv").read_text()
    assert "GridSample" in {node.op_type for node in onnx.load(tmp_path / "export/best.onnx").graph.node}


def test_the_default_nms_keeps_the_hulls_of_a_marinas_slanting_ships(real_data):
    ships = annotation_of(read_dota(real_data / "dota/train/labelTxt/P0706.txt", ClassNames(None))).as_hulls().boxes()
    model = YOLO("rs-yolov5-n.yaml")
    model([])
    assert len(rotated_nms(ships, torch.ones(536), model.predictor.search.iou)) == 536
