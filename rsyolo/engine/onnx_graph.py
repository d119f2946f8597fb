"""A network as an ONNX graph of standard operators, with our NMS inside it if that is asked for."""

import logging
import warnings
from functools import cache
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.parser
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.export import Dim

from rsyolo.engine.onnx_operators import TRANSLATIONS
from rsyolo.nn import Network
from rsyolo.nn.suppress import NmsRound, Suppression

_DOMAIN = "rsyolo"
_NMS_LOOP = """
<domain: "rsyolo", opset_import: ["": OPSET, "rsyolo": 1]>
Nms (boxes, groups, iou) => (result) {
    zero = Constant <value_int = 0> ()
    filled = GreaterOrEqual (groups, zero)
    places = NonZero (filled)
    first = Gather (places, zero)
    count = Size (first)
    any = Greater (count, zero)
    shape = Shape (groups)
    none = ConstantOfShape (shape)
    rest, result = Loop (count, any, first, none) <body = rounds (
        int64 number, bool going, int64[?] waiting, float[?] kept
    ) => (bool more, int64[?] still_waiting, float[?] now_kept) {
        still_waiting, now_kept = rsyolo.Round (boxes, groups, iou, waiting, kept)
        remaining = Size (still_waiting)
        more = Greater (remaining, zero)
    }>
}
"""


def _without_origins(graph: Any) -> None:
    """Remove the exporter's notes, which hold stack traces with the paths of this computer."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    for attribute in (attribute for node in graph.node for attribute in node.attribute if attribute.HasField("g")):
        _without_origins(attribute.g)


def _traced(module: nn.Module, examples: tuple[Tensor, ...], free: Any, opset: int, **options: Any) -> onnx.ModelProto:
    for library in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            examples,
            opset_version=opset,
            dynamic_shapes=free,
            custom_translation_table=TRANSLATIONS,
            verbose=False,
            **options,
        )
    assert program is not None
    model = program.model_proto
    _without_origins(model.graph)
    if any(node.domain == _DOMAIN for node in model.graph.node):
        return _inlined(model, onnx.parser.parse_function(_NMS_LOOP.replace("OPSET", str(opset))), _round(opset))
    return model


def _as_function(model: onnx.ModelProto, name: str) -> onnx.FunctionProto:
    graph = model.graph
    constants = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    inputs, outputs = ([value.name for value in values] for values in (graph.input, graph.output))
    return helper.make_function(_DOMAIN, name, inputs, outputs, [*constants, *graph.node], model.opset_import)


def _inlined(model: onnx.ModelProto, *functions: onnx.FunctionProto) -> onnx.ModelProto:
    """`model` with its calls of our `functions` replaced by their bodies."""
    standard = next(entry.version for entry in model.opset_import if not entry.domain)
    del model.opset_import[:]
    model.opset_import.extend([helper.make_opsetid("", standard), helper.make_opsetid(_DOMAIN, 1)])
    model.functions.extend(functions)
    model = onnx.inliner.inline_local_functions(model)
    del model.opset_import[1:]
    return model


@cache
def _round(opset: int) -> onnx.FunctionProto:
    examples = (torch.ones(9, 5), torch.zeros(9).long(), torch.tensor(0.3), torch.arange(7), torch.zeros(9))
    rows = {0: Dim.DYNAMIC}
    return _as_function(_traced(NmsRound(), examples, (rows, rows, None, rows, rows), opset), "Round")


@cache
def suppression_graph(classes: int, oriented: bool, most: int, opset: int = 18) -> onnx.ModelProto:
    """`Suppression`, for any batch and any number of candidates."""
    examples = (torch.ones(2, 4 + classes + oriented, 30), torch.tensor(0.25), torch.tensor(0.3), torch.tensor(False))
    free = ({0: Dim.DYNAMIC, 2: Dim.DYNAMIC}, None, None, None)
    return _traced(Suppression(oriented, most), examples, free, opset)


def network_graph(
    network: Network, batch: int, size: int, dynamic: bool, opset: int, simplify: bool
) -> onnx.ModelProto:
    """From `images` to the candidates, `output0`."""
    channels, multiple = network.spec.channels, network.multiple
    example, free = torch.zeros(batch, channels, size, size), None
    if dynamic:
        # Tracing takes a size of 1, or two equal sizes, as a rule.
        example = torch.zeros(2, channels, 10 * multiple, 12 * multiple)
        # As multiples, the sizes of the maps stay simple expressions, and tracing takes half the time.
        rows, columns = (multiple * Dim(name, min=9, max=1024) for name in ("rows", "columns"))
        free = ({0: Dim.DYNAMIC, 2: rows, 3: columns},)
    names = {"input_names": ["images"], "output_names": ["output0"]}
    model = _traced(network, (example,), free, opset, optimize=simplify, **names)
    if dynamic:
        pictures, _, height, width = model.graph.input[0].type.tensor_type.shape.dim
        pictures.dim_param, height.dim_param, width.dim_param = "batch", "height", "width"
        pictures, _, count = model.graph.output[0].type.tensor_type.shape.dim
        pictures.dim_param, count.dim_param = "batch", "candidates"
    return model


def with_nms(
    model: onnx.ModelProto, oriented: bool, most: int, conf: float, iou: float, agnostic: bool
) -> onnx.ModelProto:
    """`model`, changed so that `output0` holds detections. The thresholds are inputs that have defaults."""
    graph, opset = model.graph, next(entry.version for entry in model.opset_import if not entry.domain)
    for node in graph.node:
        node.output[:] = ["raw_candidates" if name == "output0" else name for name in node.output]
    defaults = {
        "conf": np.array(conf, np.float32),
        "iou": np.array(iou, np.float32),
        "agnostic_nms": np.array(agnostic),
    }
    for name, value in defaults.items():
        graph.initializer.append(tensor := numpy_helper.from_array(value, name))
        graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, []))
    graph.node.append(helper.make_node("Suppress", ["raw_candidates", *defaults], ["output0"], domain=_DOMAIN))
    _, rows, columns = graph.output[0].type.tensor_type.shape.dim
    classes = rows.dim_value - 4 - oriented
    rows.dim_value, columns.dim_value = most, 6 + oriented
    return _inlined(model, _as_function(suppression_graph(classes, oriented, most, opset), "Suppress"))
