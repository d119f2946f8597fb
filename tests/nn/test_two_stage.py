import csv

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rsyolo import YOLO
from rsyolo.assign import IGNORED, MaxIoU, Targets, sample
from rsyolo.boxes import rotated_iou
from rsyolo.catalog import CFG
from rsyolo.engine.options import TrainOptions, parse_options
from rsyolo.engine.training import with_recipe
from rsyolo.engine.two_stage import TwoStageTrainer
from rsyolo.nn import RPN, build_network, load_spec
from rsyolo.nn.cost import parameter_count
from tests.oracles import box, random_boxes

TINY_BACKBONE = "  - [-1, 1, Conv, [8, 3, 4]]\n  - [-1, 1, Conv, [16, 3, 2]]\n"


def tiny(folder, family, *edits):
    """The family's own YAML on a backbone of two layers."""
    head, _, tail = (CFG / "models" / f"{family}.yaml").read_text().partition("  - [-1, 1, Timm")
    text = head + TINY_BACKBONE + tail.partition("\n")[2].replace("[[2, -1]", "[[3, -1]")
    text = text.replace("[-1, 1, FPN", "[[0, 1], 1, FPN").replace("[-1, 1, HRFPN", "[[0, 1], 1, HRFPN")
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    (folder / "tiny.yaml").write_text(text)
    return folder / "tiny-n.yaml"


@pytest.mark.parametrize(("name", "expected"), [("rs-roitrans-obb.yaml", 55.3e6), ("rs-hrd-roitrans-obb.yaml", 41.1e6)])
def test_parameter_counts_are_the_references(name, expected):
    assert parameter_count(build_network(load_spec(name))) == pytest.approx(expected, rel=0.02)


@given(st.integers(0, 10**6))
def test_rois_are_labelled_as_by_the_dense_matrix(seed):
    rois, filled = random_boxes(60, 40, seed, (20, 40)).view(2, 30, 5), torch.arange(60).view(2, 30) % 7 > 0
    targets = Targets(random_boxes(4, 40, seed + 1, (20, 40)), torch.zeros(4).long(), torch.tensor([0, 0, 1, 1]))
    ious = rotated_iou(rois.flatten(0, 1), targets.boxes).view(2, 30, 4)
    best, which = (ious * (targets.images == torch.arange(2)[:, None, None])).max(2)
    expected = torch.where(best >= 0.5, which, torch.where(best >= 0.3, IGNORED, -1)).masked_fill(~filled, IGNORED)
    assert torch.equal(MaxIoU(0.5, 0.3, best=False).label(rois, filled, targets), expected)


def test_an_roi_on_a_cut_object_is_not_background():
    sliver = Targets(box(3, 20, 6, 20), torch.tensor([-1]), torch.tensor([0]))
    rois = torch.cat([box(4, 20, 8, 22), box(60, 20, 8, 22)])[None]
    assert MaxIoU().label(rois, torch.ones(1, 2).bool(), sliver).tolist() == [[IGNORED, -1]]


@given(st.integers(0, 30), st.integers(0, 30))
def test_a_sample_takes_positives_up_to_their_share_and_fills_up_with_background(positives, background):
    labels = torch.tensor([[5] * positives + [IGNORED] * 20 + [-1] * background])
    taken = labels[sample(labels, 16, 0.25).rows()].tolist()
    assert sorted(taken) == [-1] * min(background, 16 - min(positives, 4)) + [5] * min(positives, 4)


def test_the_trainer_logs_each_stage_and_the_proposals_recall(bars, tmp_path):
    model = YOLO(tiny(tmp_path, "rs-roitrans-obb"))
    model.train(data=bars, imgsz=96, epochs=4, batch=4, lr0=0.003, val=False, plots=False, project=tmp_path)
    assert type(model.trainer) is TwoStageTrainer
    first, *_, last = csv.DictReader(model.trainer.csv.read_text().splitlines())
    assert {"train/rpn_cls_loss", "train/roi_box_loss", "train/cls_loss"} < set(last)
    assert float(first["train/proposal_recall"]) < float(last["train/proposal_recall"]) <= 1


@pytest.mark.parametrize("loss", ["GWD", "KFIoU", "SmoothL1"])
def test_the_last_heads_box_loss_is_a_choice(tmp_path, loss):
    network = YOLO(tiny(tmp_path, "rs-hrd-roitrans-obb", ("type: KLD", f"type: {loss}"))).model.train()
    targets = Targets(box(30, 30, 30, 12, degrees=30), torch.tensor([3]), torch.tensor([1]))
    value = network(torch.rand(2, 3, 64, 64), targets).losses["box"]
    assert value > 0
    assert torch.autograd.grad(value, network.model[-1].output.weight)[0].isfinite().all()


def test_nms_between_the_heads_thins_the_rois_and_exports(tmp_path):
    def candidates(model):
        return (model.model(torch.rand(2, 3, 64, 64))[:, 4] > 0).sum()

    torch.manual_seed(0)
    plain = YOLO(tiny(tmp_path, "rs-ga-roitrans-obb"))
    thinned = YOLO(tiny(tmp_path, "rs-ga-roitrans-obb", ("nms: null", "nms: 0.3")))
    assert 0 < candidates(thinned) < candidates(plain) / 2
    assert YOLO(thinned.export(imgsz=64, project=tmp_path)).task == "obb"  # an export checks itself


def test_guided_anchors_learn_the_hulls_of_thin_bars(tmp_path):
    def bars(count):
        """Pictures of one white bar each, 7 px thick, lying or standing."""
        centres, lengths = torch.rand(count, 2) * 24 + 20, torch.rand(count) * 10 + 28
        sides = torch.stack([lengths, torch.full_like(lengths, 7)], 1)
        sides = torch.where(torch.rand(count, 1) < 0.5, sides, sides.flip(1))
        inside = (torch.arange(64) + 0.5 - centres[..., None]).abs() < sides[..., None] / 2
        images = (inside[:, 1, :, None] & inside[:, 0, None, :])[:, None].float() + 0.2 * torch.rand(count, 3, 64, 64)
        boxes = torch.cat([centres, sides, torch.zeros(count, 1)], 1)
        return images, Targets(boxes, torch.zeros(count).long(), torch.arange(count))

    torch.manual_seed(0)
    layers = YOLO(tiny(tmp_path, "rs-ga-roitrans-obb", ("width: 64", "width: 16"))).model.model.train()

    def pyramid(images):
        finest = layers[0](images)
        return layers[3](layers[2]([finest, layers[1](finest)]))

    guided, optimizer = layers[4], torch.optim.Adam(layers[:5].parameters(), 0.01)
    for _ in range(100):
        images, targets = bars(4)
        optimizer.zero_grad()
        sum(guided.learn(pyramid(images), targets)[1].losses.values()).backward()
        optimizer.step()

    fixed = RPN([16] * 3, guided.strides, {"rpn": None}, {"rpn_cls": None, "rpn_box": None})
    (images, targets), results = bars(16), []
    for proposer in (guided, fixed):
        output = proposer._predict(pyramid(images))
        pairs = zip(output.anchors, output.active, targets.boxes, strict=True)
        overlaps = [rotated_iou(anchors[active], bar[None]).max() for anchors, active, bar in pairs]
        results.append((torch.stack(overlaps).mean().item(), output.active.sum().item()))
    (guided_iou, guided_count), (fixed_iou, fixed_count) = results
    assert guided_iou > 2 * fixed_iou
    assert guided_count < fixed_count / 4


def test_the_recipes_are_the_improved_retinanets_but_for_what_their_papers_change():
    def recipe(name):
        return parse_options(TrainOptions, with_recipe({"cfg": f"{name}.yaml"})).model_dump()

    base = recipe("improved-retinanet") | {"lr0": 0.005}
    assert recipe("ga-roi-transformer") == base | {"tile": 1024, "zooms": [0.5, 1, 1.5]}
    assert recipe("hrd-roi-transformer") == base | {"translate": 0.1}
