"""Running the files that we exported."""

import json
import sys
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from ultralytics.utils import LOGGER

from rsyolo.boxes import from_hulls
from rsyolo.catalog import MARKER, embedded_metadata, export_format
from rsyolo.engine.checkpoint import Card, check_format
from rsyolo.engine.hardware import choose_device
from rsyolo.engine.runtime import Runtime, joined
from rsyolo.errors import UserError
from rsyolo.files import read_yaml
from rsyolo.scene import as_input

CARD_KEY, THRESHOLDS_KEY = "rsyolo_card", "rsyolo_thresholds"


class ExportedRuntime(Runtime):
    """A file that holds its network, its card, the size of its input, and any `thresholds` typed for its NMS."""

    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__(device)
        self.path = path
        try:
            metadata = self._load()
            check_format(int(metadata[MARKER]), path)
            self.card = Card.from_dict(json.loads(metadata[CARD_KEY]))
            self.thresholds = dict(json.loads(metadata.get(THRESHOLDS_KEY, "{}")))
            batch, side = self._input_shape(metadata)
        except UserError:
            raise
        except Exception as error:  # The runtimes' errors share no base class.
            raise UserError(f"{path} cannot be loaded: {error}") from error
        self._batch, self.fixed_size = batch, side

    def _load(self) -> dict[str, Any]:
        """Load the network, and give the file's metadata."""
        raise NotImplementedError

    def _input_shape(self, metadata: dict[str, Any]) -> tuple[int | None, int | None]:
        """The batch and the side of its input, where they are fixed."""
        return (None, None) if metadata["args"]["dynamic"] else (metadata["batch"], self.card.framing.size)

    def _run_whole(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def _run(self, images: Tensor) -> Tensor:
        size = self._batch or len(images)
        filled = (part if len(part) == size else part[torch.arange(size) % len(part)] for part in images.split(size))
        return joined([self._run_whole(part.contiguous()) for part in filled])[: len(images)]


def onnx_session(model: Path | bytes, device: torch.device) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = torch.get_num_threads()
    settings.log_severity_level = 3
    # Its threads would spin while ours suppress and merge.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    name = "CPUExecutionProvider" if device.type == "cpu" else "CUDAExecutionProvider"
    if device.type == "mps" or name not in onnxruntime.get_available_providers():
        raise UserError(
            f"This build of ONNX Runtime cannot run on {device}. Install onnxruntime-gpu, or use device=cpu."
        )
    provider = (name, {} if device.type == "cpu" else {"device_id": device.index or 0})
    session = onnxruntime.InferenceSession(model, settings, [provider], enable_fallback=False)
    if name not in session.get_providers():
        raise UserError(
            f"ONNX Runtime {onnxruntime.__version__} could not start on {device}. It needs the major versions of CUDA "
            f"and cuDNN that it was built for, and PyTorch brings CUDA {torch.version.cuda}. Or use device=cpu."
        )
    return session


class OnnxRuntime(ExportedRuntime):
    """If the file has NMS inside, its detections are given as candidates again, so that all else is the same."""

    _warned = False

    def _load(self) -> dict[str, Any]:
        self._session = onnx_session(self.path, self.device)
        self._has_nms = bool(self._session.get_overridable_initializers())
        return self._session.get_modelmeta().custom_metadata_map

    def _input_shape(self, metadata: dict[str, Any]) -> tuple[int | None, int | None]:
        batch, _, side, _ = (size if isinstance(size, int) else None for size in self._session.get_inputs()[0].shape)
        return batch, side

    def _input(self, pixels: Tensor) -> Tensor:
        return as_input(pixels, torch.device("cpu"))  # ONNX Runtime moves it to its device itself

    def _run_whole(self, images: Tensor) -> Tensor:
        inputs, search = {"images": images}, self._search
        if self._has_nms and search:
            thresholds = {"conf": float(search.faintest), "iou": float(search.iou), "agnostic_nms": search.agnostic}
            inputs |= {name: torch.tensor(value) for name, value in thresholds.items()}
        output = torch.from_numpy(self._session.run(None, {name: value.numpy() for name, value in inputs.items()})[0])
        if not self._has_nms:
            return output
        if search and not self._warned and (output[:, -1, 4] > search.conf).any():
            self._warned = True
            LOGGER.warning(
                f"{self.path}: all {output.shape[1]:,} rows were filled, so detections may be missing. "
                "Export with a larger max_det=, or without nms=True."
            )
        output = output[:, : max(int((output[..., 4] > 0).sum(1).max()), 1)]
        boxes = output[..., :4] if self.card.oriented else from_hulls(output[..., :4])[..., :4]
        scores = one_hot(output[..., 5].long(), len(self.card.names)) * output[..., 4:5]
        return torch.cat([boxes, scores, output[..., 6:]], -1).mT


class TorchScriptRuntime(ExportedRuntime):
    def _load(self) -> dict[str, Any]:
        metadata = json.loads(embedded_metadata(self.path))
        self.device = choose_device(metadata["device"])  # a trace holds the device of each tensor that it makes
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyTorch is retiring the format
            self._module = torch.jit.load(self.path, self.device)
        return metadata

    def _run_whole(self, images: Tensor) -> Tensor:
        # Optimising a trace takes longer than a scene does.
        with torch.jit.optimized_execution(False):
            return self._module(images)


def import_openvino() -> Any:
    # Importing it reports to its makers, unless its telemetry cannot be found.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        import openvino
    except ImportError:
        raise UserError("OpenVINO is not installed: pip install openvino") from None
    return openvino


class OpenVinoRuntime(ExportedRuntime):
    def _load(self) -> dict[str, Any]:
        if self.device.type != "cpu":
            raise UserError(f"{self.path}: rsyolo runs OpenVINO on the CPU. Use device=cpu.")
        # It would choose bf16 by itself, which is too coarse for coordinates.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
        self._model = import_openvino().Core().compile_model(next(self.path.glob("*.xml")), "CPU", settings)
        return read_yaml(self.path / "metadata.yaml")

    def _run_whole(self, images: Tensor) -> Tensor:
        return torch.from_numpy(self._model(images.numpy())[0])


def without_installs() -> AbstractContextManager:
    """Stock runs `pip install` for whatever it misses."""
    return patch("ultralytics.utils.checks.AUTOINSTALL", False)


def require_tensorrt(device: torch.device) -> None:
    try:
        import tensorrt  # noqa: F401
    except ImportError:
        raise UserError("A TensorRT engine needs that library: pip install tensorrt") from None
    if device.type != "cuda":
        raise UserError("A TensorRT engine needs an NVIDIA GPU, such as device=0.")


class EngineRuntime(ExportedRuntime):
    def _load(self) -> dict[str, Any]:
        from ultralytics.nn.autobackend import AutoBackend

        require_tensorrt(self.device)
        with without_installs():
            self._backend = AutoBackend(str(self.path), device=self.device, verbose=False)
        return json.loads(embedded_metadata(self.path))

    def _input_shape(self, metadata: dict[str, Any]) -> tuple[int | None, int | None]:
        """Even a dynamic engine takes no larger a batch than it was built for."""
        return metadata["batch"], super()._input_shape(metadata)[1]

    def _run_whole(self, images: Tensor) -> Tensor:
        return self._backend(images).float().clone()  # it writes every output into one buffer


RUNTIMES: dict[str, type[ExportedRuntime]] = {
    "onnx": OnnxRuntime,
    "torchscript": TorchScriptRuntime,
    "openvino": OpenVinoRuntime,
    "engine": EngineRuntime,
}


def open_exported(path: Path, device: torch.device | None = None) -> ExportedRuntime:
    """By default on the CPU, or for an engine on the first GPU."""
    name = export_format(path) or "onnx"
    return RUNTIMES[name](path, device or choose_device(None if name == "engine" else "cpu"))
