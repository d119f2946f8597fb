import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
import ultralytics

from rsyolo import YOLO
from rsyolo.boxes import from_corners, rotated_nms, to_hulls
from rsyolo.catalog import is_ours
from rsyolo.engine import exported, exporter
from rsyolo.engine.exported import onnx_session
from rsyolo.engine.onnx_graph import suppression_graph
from rsyolo.errors import UserError
from tests.oracles import same_detections
from tests.painted import paint_patchwork

CPU = torch.device("cpu")
SCENE = paint_patchwork(4)[0][..., ::-1].copy()
PICTURES = [SCENE[:96, :96], SCENE[:70, :150], SCENE]


@pytest.fixture(scope="module")
def model(trained):
    return YOLO(trained)


@pytest.fixture(scope="module")
def with_nms(model, tmp_path_factory):
    return model.export(nms=True, batch=2, project=tmp_path_factory.mktemp("nms"))


def in_graph(boxes, scores, classes, oriented=True, most=3000, iou=0.3, agnostic=False):
    columns = [
        boxes[..., :4],
        torch.nn.functional.one_hot(classes, 3) * scores[..., None],
        *[boxes[..., 4:]] * oriented,
    ]
    session = onnx_session(suppression_graph(3, oriented, most).SerializeToString(), CPU)
    values = [torch.cat(columns, -1).mT.contiguous(), torch.tensor(0.05), torch.tensor(iou), torch.tensor(agnostic)]
    inputs = {entry.name: value.numpy() for entry, value in zip(session.get_inputs(), values, strict=True)}
    return torch.from_numpy(session.run(None, inputs)[0])


@pytest.mark.parametrize("agnostic", [False, True])
def test_the_graphs_nms_keeps_our_boxes_in_a_marina(real_data, agnostic):
    rows = [line.split()[:8] for line in (real_data / "dota/train/labelTxt/P0706.txt").read_text().splitlines()[2:]]
    random = torch.Generator().manual_seed(0)
    boxes = from_corners(torch.tensor(np.array(rows, np.float32))).repeat(2, 10, 1)
    boxes += torch.randn(boxes.shape, generator=random) * torch.tensor([2, 2, 1, 0.5, 0.05])
    scores = 0.1 + 0.8 * torch.randperm(2 * 5360, generator=random).view(2, -1) / (2 * 5360)
    classes = torch.randint(2, scores.shape, generator=random)
    for own_boxes, own_scores, own_classes, given in zip(
        boxes, scores, classes, in_graph(boxes, scores, classes, agnostic=agnostic), strict=True
    ):
        kept = rotated_nms(own_boxes, own_scores, 0.3, None if agnostic else own_classes)
        assert len(kept) > 500
        assert torch.equal(given[: len(kept), 4], own_scores[kept])
        assert torch.equal(given[: len(kept), :2], own_boxes[kept, :2])
        assert not given[len(kept) :].any()


def test_horizontal_detections_are_corners_and_an_empty_picture_is_all_zeros():
    boxes = torch.tensor([[50.0, 40, 20, 10, 0], [51, 40, 20, 10, 0], [90, 90, 10, 30, 0]]).repeat(2, 1, 1)
    scores, classes = torch.tensor([[0.5, 0.75, 0.25], [0, 0, 0]]), torch.tensor([[1, 1, 2]] * 2)
    given = in_graph(boxes, scores, classes, oriented=False)
    assert given.shape == (2, 3000, 6)
    assert given[0, :3].tolist() == [[41, 35, 61, 45, 0.75, 1], [*to_hulls(boxes[0, 2]).tolist(), 0.25, 2], [0] * 6]
    assert not given[1].any()
    assert not in_graph(boxes[1:], scores[1:], classes[1:], oriented=False).any()


@pytest.mark.parametrize("options", [{}, {"conf": 0.02, "iou": 0.5}, {"agnostic_nms": True, "classes": [0, 1]}])
def test_a_file_with_nms_gives_the_checkpoints_detections_under_any_thresholds(model, with_nms, options):
    for ours, theirs in zip(model(PICTURES, **options), YOLO(with_nms)(PICTURES, batch=3, **options), strict=True):
        assert len(ours)
        assert same_detections(ours, theirs) == 1


def test_a_file_with_nms_has_stocks_columns_and_stock_reads_it(model, with_nms):
    graph = onnx.load(with_nms)
    onnx.checker.check_model(graph)
    assert [entry.domain for entry in graph.opset_import] == [""]
    assert b"site-packages" not in Path(with_nms).read_bytes()
    stock = object.__new__(ultralytics.YOLO)
    stock.__init__(with_nms)
    assert same_detections(model(PICTURES[0])[0], stock([PICTURES[0]] * 2, device="cpu")[0]) == 1


def test_predict_keeps_to_the_confidence_of_the_export_unless_another_is_typed(model, tmp_path):
    scores = model(PICTURES[0])[0].obb.conf
    file = YOLO(model.export(nms=True, conf=scores[:2].mean().item(), project=tmp_path))
    assert (len(file(PICTURES[0])[0]), len(file(PICTURES[0], conf=0.25)[0])) == (1, len(scores))


def test_predict_says_when_the_rows_fill(model, tmp_path, monkeypatch):
    monkeypatch.setattr(exported.LOGGER, "warning", (warnings := []).append)
    (result,) = YOLO(model.export(nms=True, max_det=2, project=tmp_path))(PICTURES[0])
    assert len(result) == 2
    assert "all 2 rows were filled" in warnings[0]


@pytest.mark.parametrize(
    ("options", "pixels"),
    [
        ({"format": "onnx", "half": True}, 0.5),
        ({"format": "torchscript", "dynamic": True}, 0.01),
        ({"format": "torchscript", "quantize": 16}, 0.5),
        ({"format": "openvino"}, 0.01),
    ],
)
def test_each_format_needs_nothing_but_its_file(model, bars, tmp_path, options, pixels):
    path = Path(model.export(project=tmp_path, **options))
    again = ultralytics.YOLO(path)
    assert again.names == model.names
    assert same_detections(model(SCENE)[0], again(SCENE)[0], pixels) > 0.97
    ours, theirs = (one.val(data=bars, project=tmp_path, plots=False).mean("AP50") for one in (model, again))
    assert theirs == pytest.approx(ours, abs=0.005)
    private = (Path(sys.prefix), Path(exporter.__file__).parents[2], tmp_path)
    for file in path.iterdir() if path.is_dir() else [path]:
        assert not re.search(b"|".join(re.escape(bytes(place)) for place in private), file.read_bytes())
    if options.get("half"):
        assert onnx.TensorProto.FLOAT16 in {tensor.data_type for tensor in onnx.load(path).graph.initializer}


@pytest.mark.parametrize("fault", ["colours", "a few of the coarsest boxes"])
def test_an_export_that_differs_is_not_saved_and_the_old_file_stays(model, fault, tmp_path, monkeypatch):
    def faulty(self, images):
        output = run(self, images.flip(1) if fault == "colours" else images)
        output[:, 2, -3:] *= 1 if fault == "colours" else 1.1
        return output

    run = exported.TorchScriptRuntime._run_whole
    monkeypatch.setattr(exported.TorchScriptRuntime, "_run_whole", faulty)
    (tmp_path / "export").mkdir()
    (old := tmp_path / "export/best.torchscript").write_text("old")
    with pytest.raises(UserError, match="does not give the checkpoint's output"):
        model.export(format="torchscript", project=tmp_path, exist_ok=True)
    assert [file.read_text() for file in old.parent.iterdir()] == ["old"]


def test_an_engine_is_built_by_stock_from_our_graph_and_our_metadata(model, tmp_path, monkeypatch):
    """With stand-ins for TensorRT that keep and run the ONNX graph."""

    def build(graph, path, metadata, **settings):
        assert settings == {"dynamic": False, "workspace": 2, "quantize": 16, "shape": (1, 3, 96, 96)}
        header = json.dumps(metadata).encode()
        path.write_bytes(len(header).to_bytes(4, "little") + header + Path(graph).read_bytes())

    def backend(path, **_):
        content = Path(path).read_bytes()
        session = onnx_session(content[4 + int.from_bytes(content[:4], "little") :], CPU)
        return lambda images: torch.from_numpy(session.run(None, {"images": images.cpu().numpy()})[0])

    monkeypatch.setattr("ultralytics.utils.export.engine.onnx2engine", build)
    monkeypatch.setattr("ultralytics.nn.autobackend.AutoBackend", backend)
    for module in (exported, exporter):
        monkeypatch.setattr(module, "require_tensorrt", lambda device: None)
    path = model.export(format="tensorrt", half=True, workspace=2, project=tmp_path)
    assert is_ours(path)
    assert same_detections(model(SCENE)[0], YOLO(path)(SCENE)[0]) == 1


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rs-yolo-obb", {"format": "tflite"}, "format=tflite is not available"),
        ("rs-yolo-obb", {"format": "openvino", "nms": True}, "cannot hold nms=True"),
        ("rs-yolo-obb", {"conf": 0.4}, "only with nms=True"),
        ("rs-yolo-obb", {"quantize": 8}, "quantize=8 is not valid"),
        ("rs-yolo-obb", {"format": "engine", "device": "cpu"}, "TensorRT engine needs"),
        ("rs-roitrans-obb", {"format": "torchscript"}, "cannot hold two stages"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(name, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        YOLO(f"{name}-n.yaml").export(project=tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_onnx_runtime_never_falls_back_to_the_cpu_in_silence(with_nms, monkeypatch):
    import onnxruntime

    fallen = SimpleNamespace(get_providers=lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: fallen)
    with pytest.raises(UserError, match="on cuda:0"):
        exported.OnnxRuntime(Path(with_nms), torch.device("cuda:0"))


def test_openvino_is_imported_without_its_telemetry():
    exported.import_openvino()
    assert sys.modules["openvino_telemetry"] is None


def test_a_stream_keeps_its_own_thresholds_while_the_model_serves_another_call(with_nms):
    model = YOLO(with_nms)
    stream, expected = model([PICTURES[0]] * 2, stream=True), len(model(PICTURES[0])[0])
    assert len(model(PICTURES[0], conf=0.999)[0]) == 0
    assert [len(result) for result in stream] == [expected] * 2
