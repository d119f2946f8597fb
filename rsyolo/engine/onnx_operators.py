# mypy: ignore-errors
"""Our own operators, in standard ONNX ones."""

import math
from collections.abc import Callable

import onnx
import torch
from onnxscript import BOOL, FLOAT, script
from onnxscript import opset18 as op

from rsyolo.nn import suppress  # noqa: F401 (defines the operators)


def _hull_nms(hulls: FLOAT, scores: FLOAT, iou: float) -> BOOL:
    chosen = op.NonMaxSuppression(
        hulls,
        op.Unsqueeze(scores, op.Constant(value_ints=[1])),
        op.Shape(scores, start=1),
        op.Constant(value_floats=[iou]),
        op.Constant(value_floats=[0.0]),
    )
    places = op.Gather(chosen, op.Constant(value_ints=[0, 2]), axis=1)
    ones = op.Expand(op.Constant(value_float=1.0), op.Shape(places, end=1))
    return op.Cast(op.ScatterND(op.ConstantOfShape(op.Shape(scores)), places, ones), to=onnx.TensorProto.BOOL)


@script(default_opset=op)
def _fixed_point(beats: FLOAT) -> FLOAT:
    alive = op.ReduceMax(beats, [1]) * 0.0 + 1.0
    changed = op.Constant(value_float=1.0) > 0.0
    while changed:
        updated = op.Cast(op.MatMul(alive, beats) < 0.5, to=1)
        changed = op.ReduceSum(op.Abs(updated - alive), keepdims=0) > 0.0
        alive = op.Identity(updated)
    return alive


def _atan2(y: FLOAT, x: FLOAT) -> FLOAT:
    """OpenVINO computes the exporter's own form wrongly."""
    zero = op.Constant(value_float=0.0)
    left, below, upright = (op.CastLike(test, x) for test in (op.Less(x, zero), op.Less(y, zero), op.Equal(x, zero)))
    slope = op.Div(y, op.Add(x, op.Mul(upright, op.Constant(value_float=1e-20))))
    half_turns = op.Mul(
        left, op.Sub(op.Constant(value_float=math.pi), op.Mul(below, op.Constant(value_float=math.tau)))
    )
    return op.Add(op.Atan(slope), half_turns)


TRANSLATIONS: dict[Callable, Callable] = {
    torch.ops.aten.atan2.default: _atan2,
    torch.ops.rsyolo.hull_nms.default: _hull_nms,
    torch.ops.rsyolo.greedy.default: _fixed_point,
}
