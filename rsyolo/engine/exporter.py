"""Export, in stock's output layout. A file is kept only once it has given what the checkpoint gives."""

import copy
import io
import json
import tempfile
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import torch
import yaml
from torch import Tensor

from rsyolo import __version__
from rsyolo.catalog import EXPORTS, MARKER
from rsyolo.engine.checkpoint import FORMAT, Card
from rsyolo.engine.exported import (
    CARD_KEY,
    RUNTIMES,
    THRESHOLDS_KEY,
    import_openvino,
    onnx_session,
    require_tensorrt,
    without_installs,
)
from rsyolo.engine.hardware import choose_device
from rsyolo.engine.onnx_graph import network_graph, with_nms
from rsyolo.engine.options import ExportOptions
from rsyolo.engine.runs import Callbacks, Job
from rsyolo.engine.runtime import CONF, IOU, TorchRuntime
from rsyolo.errors import UserError
from rsyolo.files import replacing
from rsyolo.nn import Network, YOLOv5Head
from rsyolo.nn.deployed import fused, halved
from rsyolo.nn.suppress import Suppression
from rsyolo.scene import as_input

_CPU = torch.device("cpu")
_ALIASES = {"tensorrt": "engine", "trt": "engine"}
_MAX_DET = 3000
_COMPARED = 400  # of the best candidates, and as many more of any score
# The share that must have a twin, where tied scores can make two runtimes propose or keep different boxes.
_AGREEING = 0.9
# In full and in half precision. The share leaves room for a box whose sides swap as its angle crosses a seam.
_IN_PLACE = {False: 0.999, True: 0.97}
# In a score, the log of a side, or an angle. A centre may be 25 times this out, in pixels.
_TOLERANCE = {False: 0.004, True: 0.06}


def _agree(expected: Tensor, given: Tensor, half: bool, ordered: bool) -> bool:
    """Whether two sets of (rows, N) candidates are the same: each in its place if `ordered`, or else by a sample."""
    if expected.shape != given.shape:
        return False
    ours, theirs = (torch.cat([c[:2] / 25, c[2:4].log(), c[4:]]).T for c in (expected, given))
    if ordered:
        return bool(((ours - theirs).abs() < _TOLERANCE[half]).all(1).float().mean() >= _IN_PLACE[half])
    sample = torch.cat([ours[ours[:, 4].topk(min(_COMPARED, len(ours))).indices], ours[:: len(ours) // _COMPARED + 1]])
    return bool((torch.cdist(sample, theirs, p=torch.inf) < _TOLERANCE[half]).any(1).float().mean() >= _AGREEING)


def _blocks(batch: int, height: int, width: int, channels: int) -> Tensor:
    """An 8-bit picture of random squares."""
    noise = torch.randint(256, (batch, height // 4, width // 4, channels), generator=torch.Generator().manual_seed(0))
    return noise.byte().repeat_interleave(4, 1).repeat_interleave(4, 2)


class Exporter(Job):
    def __init__(
        self, network: Network, card: Card, options: ExportOptions, callbacks: Callbacks | None = None
    ) -> None:
        super().__init__(options, callbacks)
        self.args, self.format = options, _ALIASES.get(options.format, options.format)
        self._refuse_what_cannot_apply(network)
        # Stock's default for TorchScript is the CPU too. An engine is built for the GPU that will run it.
        device = choose_device(options.device if options.device is not None or self.format == "engine" else "cpu")
        self.device = device if self.format in ("torchscript", "engine") else _CPU
        if self.format == "engine":
            require_tensorrt(device)
        framing = card.framing.adjusted(options.imgsz, options.tile, options.overlap, card.multiple)
        self.card = replace(card, framing=framing, radiometry=card.radiometry.adjusted(options.bands, options.stretch))
        self._original = copy.deepcopy(network).to(self.device).eval()
        self.model = fused(network).to(self.device, memory_format=torch.contiguous_format)  # type: ignore[call-overload]

    def _refuse_what_cannot_apply(self, network: Network) -> None:
        options, name = self.args, self.format
        if name not in EXPORTS:
            raise UserError(f"format={options.format} is not available for rsyolo's models. Use {', '.join(EXPORTS)}.")
        if name != "onnx" and (options.nms or network.spec.trainer == "two-stage"):
            raise UserError(
                f"format={name} cannot hold {'nms=True' if options.nms else 'two stages'}. Use format=onnx."
            )
        needs = dict.fromkeys(("conf", "iou", "max_det", "agnostic_nms"), (options.nms, "nms=True"))
        for key, (met, need) in (needs | {"workspace": (name == "engine", "format=engine")}).items():
            if getattr(options, key) and not met:
                raise UserError(f"{key}= applies to an export only with {need}.")

    def __call__(self, stem: Path) -> Path:
        """Write the file whose name is `stem` and the format's ending, and give its path."""
        self.run_callbacks("on_export_start")
        options, size = self.args, self.card.framing.size
        self.file = path = stem.with_name(stem.name + EXPORTS[self.format])
        shape = "any size" if options.dynamic else f"{options.batch} x {size} x {size} px"
        self.say(f"Exporting to {self.format} for {shape}{' in half precision' * options.in_half}")
        if self.format == "openvino":
            self._write_openvino(path, stem.name)
        else:
            with replacing(path) as partial:
                getattr(self, f"_write_{self.format}")(partial)
        megabytes = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6
        self.say(f"Saved {path} ({megabytes:.1f} MB). It gives the same output as the checkpoint.")
        self.run_callbacks("on_export_end")
        return path

    def _metadata(self) -> dict[str, Any]:
        """Stock's keys, and then ours. The marker is last, where `is_ours` looks for it in an ONNX file."""
        options, card, head = self.args, self.card, self.model.model[-1]
        return {
            "task": card.task,
            "names": dict(enumerate(card.names)),
            "stride": card.multiple,
            "imgsz": [card.framing.size] * 2,
            "channels": card.radiometry.channels,
            "batch": options.batch,
            "args": {"dynamic": options.dynamic, "nms": options.nms, "half": options.in_half},
            **({"anchors": head.anchors.tolist()} if isinstance(head, YOLOv5Head) else {}),
            "rsyolo_version": __version__,
            CARD_KEY: json.dumps(card.as_dict()),
            THRESHOLDS_KEY: options.model_dump_json(include={"conf", "iou", "agnostic_nms"}, exclude_unset=True),
            MARKER: FORMAT,
        }

    def _graph(self, half: bool) -> onnx.ModelProto:
        options, network = self.args, halved(self.model) if half else self.model
        size = self.card.framing.size
        model = network_graph(network.cpu(), options.batch, size, options.dynamic, options.opset, options.simplify)
        onnx.helper.set_model_props(model, {key: str(value) for key, value in self._metadata().items()})
        return model

    def _write_onnx(self, path: Path) -> None:
        options, oriented, model = self.args, self.card.oriented, self._graph(self.args.in_half)
        path.write_bytes(model.SerializeToString())
        pixels, candidates = self._check(path)
        if not options.nms:
            return
        most, iou = options.max_det or _MAX_DET, IOU[oriented] if options.iou is None else options.iou
        conf = CONF if options.conf is None else options.conf
        model = with_nms(model, oriented, most, conf, iou, options.agnostic_nms)
        path.write_bytes(model.SerializeToString())
        # A confidence that some hundreds pass, whatever the network makes of the test picture.
        scores = candidates[0, 4 : -1 if oriented else None].amax(0)
        low = scores.topk(min(_COMPARED, len(scores))).values[-1]
        images = as_input(pixels, _CPU).contiguous().numpy()
        given = onnx_session(path, _CPU).run(None, {"images": images, "conf": low.numpy()})[0][0]
        expected = Suppression(oriented, most)(candidates[:1], low, iou, torch.tensor(options.agnostic_nms))[0]
        ours, theirs = (rows[rows[:, 4] > 0] for rows in (expected, torch.from_numpy(given)))
        shared = (torch.cdist(ours, theirs, p=torch.inf) < 0.1).any(1).sum()
        if shared < _AGREEING * max(len(ours), len(theirs)):
            raise UserError("The exported graph's NMS does not keep the boxes that rsyolo's does, so it was not saved.")

    def _write_torchscript(self, path: Path) -> None:
        size, network = self.card.framing.size, halved(self.model) if self.args.in_half else self.model
        example = torch.zeros(self.args.batch, self.card.radiometry.channels, size, size, device=self.device)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            traced = torch.jit.trace(network, example, check_trace=False)
        metadata = json.dumps(self._metadata() | {"device": str(self.device)})
        _save_without_sources(traced, path, {"config.txt": metadata})
        self._check(path)

    def _write_openvino(self, folder: Path, name: str) -> None:
        openvino = import_openvino()
        model = openvino.Core().read_model(self._graph(half=False).SerializeToString())
        with tempfile.TemporaryDirectory() as scratch:
            openvino.save_model(model, Path(scratch, f"{name}.xml"), compress_to_fp16=self.args.in_half)
            Path(scratch, "metadata.yaml").write_text(yaml.safe_dump(self._metadata()), encoding="utf-8")
            self._check(Path(scratch))
            for file in Path(scratch).iterdir():
                with replacing(folder / file.name) as partial:
                    partial.write_bytes(file.read_bytes())

    def _write_engine(self, path: Path) -> None:
        from ultralytics.utils.export.engine import onnx2engine

        options, size = self.args, self.card.framing.size
        shape = (options.batch, self.card.radiometry.channels, size, size)
        with tempfile.TemporaryDirectory() as scratch:
            (graph := Path(scratch, "model.onnx")).write_bytes(self._graph(half=False).SerializeToString())
            settings = {"workspace": options.workspace, "quantize": 16 if options.in_half else None, "shape": shape}
            try:
                with without_installs():
                    onnx2engine(str(graph), path, dynamic=options.dynamic, metadata=self._metadata(), **settings)
            except ImportError as error:
                raise UserError(f"This TensorRT needs {error.name} for that export. Install it first.") from None
        self._check(path)

    def _check(self, path: Path) -> tuple[Tensor, Tensor]:
        """Gives the last test pictures, and the file's candidates for them."""
        options, size, channels = self.args, self.card.framing.size, self.card.radiometry.channels
        ours, theirs = TorchRuntime(self._original, self.device), RUNTIMES[self.format](path, self.device)
        for shape in [(options.batch, size, size), *[(1, 96, 160)] * options.dynamic]:
            pixels = _blocks(*shape, channels)
            expected, given = ours(pixels[:1]).cpu(), theirs(pixels).cpu()
            if not _agree(expected[0], given[0], options.in_half, self.model.spec.trainer == "one-stage"):
                hint = " Try it in full precision." * options.in_half
                raise UserError(f"The export does not give the checkpoint's output, so it was not saved.{hint}")
        return pixels, given


def _save_without_sources(module: Any, path: Path, extra: dict[str, str]) -> None:
    """Save TorchScript without its debug records, which hold stack traces with the paths of this computer."""
    whole = io.BytesIO()
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyTorch is retiring the format
        torch.jit.save(module, whole, extra)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(path, "w") as archive:
        for name in source.namelist():
            if not name.endswith(".debug_pkl"):
                archive.writestr(name, source.read(name))
