"""Export to ONNX, in standard operators and stock's output layout."""

import copy
import json
import logging
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.export import Dim

from rsyolo import __version__
from rsyolo.catalog import MARKER
from rsyolo.engine.checkpoint import FORMAT, Card
from rsyolo.engine.onnx_operators import TRANSLATIONS
from rsyolo.engine.options import ExportOptions
from rsyolo.engine.runs import Callbacks, Job
from rsyolo.engine.runtime import CARD_KEY, OnnxRuntime, TorchRuntime
from rsyolo.errors import UserError
from rsyolo.files import replacing
from rsyolo.nn import Network, YOLOv5Head

_CPU = torch.device("cpu")
# The share of candidates that must agree. Where scores tie, the two runtimes may propose different boxes.
_AGREEING = 0.9


def _without_origins(graph: Any) -> None:
    """Remove the exporter's notes, which hold stack traces with the paths of this computer."""
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


class Exporter(Job):
    def __init__(self, options: ExportOptions, callbacks: Callbacks | None = None) -> None:
        super().__init__(options, callbacks)
        if options.format.lower() != "onnx":
            raise UserError(f"format={options.format} is not available for rsyolo's models. Use format=onnx.")
        self.args = options

    def __call__(self, network: Network, card: Card, path: Path) -> Path:
        """Write `path`, once the file is shown to give what `network` gives."""
        self.run_callbacks("on_export_start")
        options, self.file = self.args, path
        card = replace(card, framing=card.framing.adjusted(options.imgsz, options.tile, options.overlap, card.multiple))
        card = replace(card, radiometry=card.radiometry.adjusted(options.bands, options.stretch))
        network = copy.deepcopy(network).to(_CPU, memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
        size = card.framing.size
        self.say(f"Exporting to ONNX for {'any size' if options.dynamic else f'{options.batch} x {size} x {size} px'}")
        model = self._graph(network, card)
        stock: dict[str, Any] = {
            "task": card.task,
            "names": dict(enumerate(card.names)),
            "stride": card.multiple,
            "imgsz": [size, size],
        }
        if isinstance(head := network.model[-1], YOLOv5Head):
            stock["anchors"] = head.anchors.tolist()
        ours = {
            "batch": options.batch,
            "rsyolo_version": __version__,
            CARD_KEY: json.dumps(card.as_dict()),
            MARKER: FORMAT,
        }
        onnx.helper.set_model_props(model, {key: str(value) for key, value in (stock | ours).items()})
        with replacing(path) as partial:
            partial.write_bytes(model.SerializeToString())
            self._check(network, partial, size)
        self.say(f"Saved {path} ({path.stat().st_size / 1e6:.1f} MB). It gives the same output as the checkpoint.")
        self.run_callbacks("on_export_end")
        return path

    def _graph(self, network: Network, card: Card) -> onnx.ModelProto:
        options, size = self.args, card.framing.size
        example, free = torch.zeros(options.batch, card.radiometry.channels, size, size), None
        if options.dynamic:
            # Tracing takes a size of 1, or two equal sizes, as a rule.
            example = torch.zeros(2, card.radiometry.channels, 10 * card.multiple, 12 * card.multiple)
            # As multiples, the sizes of the maps stay simple expressions, and tracing takes half the time.
            rows, columns = (card.multiple * Dim(name, min=9, max=1024) for name in ("rows", "columns"))
            free = ({0: Dim.DYNAMIC, 2: rows, 3: columns},)
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.onnx.export(
                network,
                (example,),
                input_names=["images"],
                output_names=["output0"],
                opset_version=options.opset,
                dynamic_shapes=free,
                optimize=options.simplify,
                custom_translation_table=TRANSLATIONS,
                verbose=False,
            )
        assert program is not None
        model = program.model_proto
        if options.dynamic:
            batch, _, height, width = model.graph.input[0].type.tensor_type.shape.dim
            batch.dim_param, height.dim_param, width.dim_param = "batch", "height", "width"
            batch, _, count = model.graph.output[0].type.tensor_type.shape.dim
            batch.dim_param, count.dim_param = "batch", "candidates"
        _without_origins(model.graph)
        return model

    def _check(self, network: Network, file: Path, size: int) -> None:
        noise = torch.randint(
            256, (1, size // 4, size // 4, network.spec.channels), generator=torch.Generator().manual_seed(0)
        )
        pixels = noise.byte().repeat_interleave(4, 1).repeat_interleave(4, 2)
        expected, given = TorchRuntime(network, _CPU)(pixels), OnnxRuntime(file, _CPU)(pixels)
        if (
            expected.shape != given.shape
            or torch.isclose(given, expected, 2e-3, 2e-3).all(1).float().mean() < _AGREEING
        ):
            raise UserError("The exported graph does not give the checkpoint's output, so it was not saved.")
