import pytest
import torch
from torch import nn
from ultralytics.nn.tasks import OBBModel, yaml_model_load

from rsyolo.assign import Targets
from rsyolo.catalog import CFG
from rsyolo.errors import UserError
from rsyolo.nn import FIFN, FPN, build_network, load_spec, register
from rsyolo.nn.cost import parameter_count
from tests.oracles import box

RETINA = (CFG / "models" / "rs-retina-obb.yaml").read_text()


def edited(folder, old, new):
    assert old in RETINA
    (folder / "edited.yaml").write_text(RETINA.replace(old, new))
    return load_spec(folder / "edited-n.yaml")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("FIFN, [$width]", "FPN, [$width]"),
        ("FIFN, [$width]", "PAN, [$width]"),
        ("FIFN, [$width]", "FIFN, [$width, {single: true}]"),
        ("[8, 16, 32]", "[4, 8, 16, 32]"),
        ("extra: 0", "extra: 2"),
        ("angle: phases", "angle: offset"),
        ("ratios: [1], angles: [0]", "ratios: [0.5, 2], angles: [0, 45]"),
        ("assigner: TSDA", "assigner: MaxIoU"),
        ("assigner: TSDA", "assigner: {type: ATSS, topk: 5}"),
        ("type: KLD", "type: SmoothL1, beta: 1e-1"),
        ("type: KLD", "type: GWD"),
        ("type: KLD", "type: KFIoU"),
    ],
)
def test_each_ablation_is_an_edit_of_one_line(tmp_path, old, new):
    network = build_network(edited(tmp_path, old, new))
    targets = Targets(box(30, 30, 30, 12, degrees=30), torch.tensor([3]), torch.tensor([1]))
    losses = network(torch.rand(2, 3, 64, 96), targets).losses
    sum(losses.values()).backward()
    assert all(loss.isfinite() for loss in losses.values())
    assert losses["box"] > 0
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1, FIFN,", "1, FIFM,", 'layer 1 .*Did you mean "FIFN"'),
        ("1, FIFN,", "1, os.system,", 'no module is called "os.system"'),
        ("FIFN, [$width]", "FIFN, [$wide]", r"no value for \$wide"),
        ("FIFN, [$width]", "FIFN, [1, 2, 3, 4]", "too many arguments"),
        ("resnet18.a1_in1k", "'hf-hub:someone/else'", "timm has no network"),
        ("assigner: TSDA", "asigner: TSDA", 'Did you mean "assigner"'),
        ("  n: {", "  x: {", 'no scale "n"'),
    ],
)
def test_mistakes_are_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        build_network(edited(tmp_path, old, new))


def test_a_bare_name_and_a_suffix_work_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_spec("rs-retina-obb.yaml").scale == "m"
    assert load_spec("cfg/models/rs-retina-obb-l.yaml").scale == "l"


def test_a_registered_block_can_be_named(tmp_path):
    @register
    class Doubled(nn.Module):
        def forward(self, maps):
            return [torch.cat([level, level], 1) for level in maps]

    network = build_network(edited(tmp_path, "ExtraLevels, [$extra]", "Doubled, []"))
    assert network.model[-1].classify.output.in_channels == 128


def test_stock_rows_give_stock_layers(tiny_model):
    stock = yaml_model_load("yolo11n-obb.yaml")
    head = [*stock["head"][:-1], [[16, 19, 22], 1, "FPN", [32]], [-1, 1, "RetinaHead", []]]
    changes = {"backbone": stock["backbone"], "head": head, "scales": {"n": tuple(stock["scales"]["n"])}, "scale": "n"}
    ours = build_network(load_spec(tiny_model).model_copy(update=changes))

    def shapes(layers):
        return {key: value.shape for key, value in layers[:23].state_dict().items()}

    assert shapes(ours.model) == shapes(OBBModel(stock, verbose=False).model)


def test_fifn_is_smaller_than_fpn():
    assert parameter_count(FIFN([512, 1024, 2048])) < parameter_count(FPN([512, 1024, 2048]))


def test_every_group_of_fifns_finest_output_hears_from_its_own_level_and_the_one_above():
    neck, maps = FIFN([8, 8], 16).eval(), [torch.rand(1, 8, 8, 8, requires_grad=True), torch.rand(1, 8, 4, 4)]
    for group in neck(maps)[0].chunk(4, 1):
        gradients = torch.autograd.grad(group.sum(), [maps[0], neck.top[0].weight], retain_graph=True)
        assert all(gradient.abs().sum() > 0 for gradient in gradients)


def test_a_region_to_ignore_is_not_taught_as_background(tiny_model):
    head = build_network(load_spec(tiny_model)).model[-1]
    logits = []
    head.classify.output.register_forward_hook(lambda _, __, output: logits.append(output))
    sliver = Targets(box(1, 20, 2, 6), torch.tensor([-1]), torch.tensor([0]))
    _, lesson = head.learn([torch.rand(1, 24, 8, 8), torch.rand(1, 24, 4, 4)], sliver)
    (gradient,) = torch.autograd.grad(lesson.losses["cls"], logits[0])
    assert (gradient[0, 0] == 0).nonzero().tolist() == [[2, 0]]
