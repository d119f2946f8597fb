"""The `YOLO` class."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import ultralytics
from torch import nn
from ultralytics.utils import LOGGER
from ultralytics.utils.callbacks import get_default_callbacks

from rsyolo.catalog import YAML_SUFFIXES, export_format, find_config, is_ours
from rsyolo.data import Dataset
from rsyolo.engine import world
from rsyolo.engine.checkpoint import Card, Checkpoint
from rsyolo.engine.exported import ExportedRuntime, open_exported
from rsyolo.engine.hardware import choose_device, half_precision, has_bf16, listed_devices
from rsyolo.engine.options import ExportOptions, PredictOptions, SearchOptions, TrackOptions, ValOptions, parse_options
from rsyolo.engine.plugins import Plugins, load_plugins
from rsyolo.engine.predictor import Predictor
from rsyolo.engine.results import SceneResults
from rsyolo.engine.runs import run_folder, shared_folder
from rsyolo.engine.runtime import Runtime, TorchRuntime
from rsyolo.engine.saver import Saver
from rsyolo.engine.start import load_pretrained
from rsyolo.engine.stock import load_stock
from rsyolo.engine.training import Unfinished, new_run, resumed_run, with_recipe
from rsyolo.engine.validator import Validator, in_classes_of
from rsyolo.errors import UserError
from rsyolo.files import read_yaml
from rsyolo.imagery import Framing, Radiometry
from rsyolo.metrics import Scores
from rsyolo.nn import Network, build_network, load_spec
from rsyolo.nn.cost import flops, parameter_count
from rsyolo.nn.deployed import has_hooks, version


class YOLO(ultralytics.YOLO):
    """A model YAML, a checkpoint or an export of ours, or stock `obb` or `detect` weights to run and score.

    Args:
        plugins: Python files that register the user's own modules.

    Attributes:
        model: The network, or for an export its path, as in stock.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "rs-retina-obb.yaml",
        task: str | None = None,
        verbose: bool = False,
        plugins: Plugins = None,
    ) -> None:
        nn.Module.__init__(self)
        self.callbacks = get_default_callbacks()
        self.overrides: dict[str, Any] = {}
        self.trainer: Any = None
        self.predictor: Predictor | None = None
        self.metrics: Scores | None = None
        self._tracker: Any = None
        self._saver: Saver | None = None
        load_plugins(plugins)
        self._open(Path(model).expanduser())
        self._check_task(task)
        if verbose:
            self.info()

    def _open(self, path: Path, loaded: Checkpoint | None = None) -> None:
        suffix = path.suffix.lower()
        self._export: ExportedRuntime | None = None
        self._fast: tuple[object, TorchRuntime] | None = None
        self.is_trained = suffix not in YAML_SUFFIXES
        self.model: Any
        if not self.is_trained:
            self.model = network = build_network(load_spec(path), str(path)).eval()
            names = [str(index) for index in range(network.spec.nc)]
            self._card = Card(
                names,
                Framing(640, 128, resize_up_to=1920),
                Radiometry(network.spec.channels),
                network.oriented,
                network.multiple,
                rect=network.spec.rect,
            )
        elif export_format(path) and is_ours(path):
            self._export = open_exported(path)
            self.model, self._card = str(path), self._export.card
        elif loaded or is_ours(path):
            checkpoint = loaded or Checkpoint.load(path)
            self.model, self._card = checkpoint.network, checkpoint.card
        elif suffix == ".pt":
            self.model, self._card = load_stock(path)
        elif not path.exists():
            raise UserError(f"{path}: no such file. A model is a .yaml or .pt file, or an export.")
        else:
            raise UserError(f"{path}: this is not a model YAML, a checkpoint, or a file that rsyolo exported.")
        self._names = dict(enumerate(self._card.names))
        if not self._export:
            self.model.names = self._names
        self.task, self.model_name = self._card.task, str(path)
        self.ckpt_path = str(path) if self.is_trained else None
        self._identity = f"{path.resolve()} {path.exists() and path.stat().st_mtime_ns}"

    def _check_task(self, task: str | None) -> None:
        if task not in (None, self.task):
            raise UserError(f"task={task} does not apply: the task of {self.model_name} is {self.task}.")

    def _given(self, options: dict[str, Any]) -> dict[str, Any]:
        given = self.overrides | with_recipe(options)
        self._check_task(given.pop("task", None))
        load_plugins(given.pop("plugins", None))
        return {key: value for key, value in given.items() if key not in ("mode", "model")}

    def _searching(self, options: dict[str, Any], confidence: bool = True) -> dict[str, Any]:
        """`options`, over the thresholds that an export was given. A mode may have its own `confidence`."""
        inside = self._export.thresholds if self._export else {}
        defaults = {key: value for key, value in inside.items() if confidence or key != "conf"}
        return defaults | {key: value for key, value in self._given(options).items() if value is not None}

    def _network(self, action: str) -> Network:
        if not isinstance(self.model, Network):
            hint = (
                "the checkpoint that it came from" if self._export else "`yolo` or `ultralytics.YOLO` for stock weights"
            )
            raise UserError(f"rsyolo cannot {action} {self.model_name}. Use {hint}.")
        return self.model

    def _runtime(self, options: SearchOptions) -> Runtime:
        device = choose_device(options.device)
        if not self.is_trained:
            LOGGER.warning(f"{self.model_name} has random weights, so it finds nothing until it is trained.")
        if self._export:
            if options.device is not None and self._export.device != device:
                self._export = open_exported(Path(self.model), device)
                if self._export.device != device:
                    raise UserError(f"{self.model} runs only on {self._export.device}. Export it again for {device}.")
            return self._export
        # A score is to be the same on any machine, and a checkpoint of ours is to give the detections of its export.
        may_round = isinstance(options, PredictOptions) and not isinstance(self.model, Network) and has_bf16(device)
        in_half = options.in_half if options.names_a_precision else may_round
        precision = half_precision(device) if in_half else torch.float32
        if has_hooks(self.model):  # they must see the network's own layers
            return TorchRuntime(self.model.to(device).eval(), device, precision)
        state = device, precision, version(self.model)
        if not self._fast or self._fast[0] != state:
            self._fast = state, TorchRuntime.on_a_copy(self.model, device, precision)
        return self._fast[1]

    @property
    def names(self) -> dict[int, str]:
        """As in stock, a change to this or to `model.names` renames the classes."""
        return self._names if self._export else self.model.names

    @property
    def card(self) -> Card:
        names, count = self.names, len(self._card.names)
        if (set(names) if isinstance(names, dict) else set(range(len(names)))) != set(range(count)):
            raise UserError(
                f"{self.model_name} has {count} classes, so it needs a name for each from 0 to {count - 1}."
            )
        return replace(self._card, names=[str(names[index]) for index in range(count)])

    def train(self, mode: bool | None = None, **options: Any) -> Any:
        """Train, take the best checkpoint's weights, and give its `Scores`. docs/training.md has the options."""
        if isinstance(mode, bool):  # as a part of a larger torch module
            return self
        network, given = self._network("train"), self._given(options)
        resume, device = given.get("resume"), given.get("device")
        run = Unfinished.load(self.ckpt_path if resume is True else resume) if resume else None
        if run:
            device = given.get("device", run.options.get("device"))
        if len(devices := listed_devices(device)) > 1 and world.size() == 1:
            from rsyolo.engine.launch import train_on_each

            if self.callbacks != get_default_callbacks():
                raise UserError(
                    f"Callbacks cannot reach the processes of device={device}. Run your script with torchrun."
                )
            self.metrics, best = train_on_each(devices, self, given)
            self._open(best)
            return self.metrics
        if run:
            self.trainer = resumed_run(run, given, self.callbacks)
        else:
            self.trainer = new_run(
                network, self.card if self.is_trained else None, given | {"model": self.model_name}, self.callbacks
            )
        self.metrics = self.trainer.train()
        self._open(self.trainer.best, Checkpoint(self.trainer.best_network.requires_grad_(), self.trainer.card))
        return self.metrics

    def val(self, **options: Any) -> Scores | None:
        """Score whole scenes, and write `metrics.json`. `data` defaults to what the model was trained on.

        A split with no labels has no scores, but its detections are saved if `save_as` asks for them.
        """
        chosen = parse_options(ValOptions, self._searching(options, confidence=False))
        runtime, dataset = self._runtime(chosen), Dataset(chosen.data or self._own_data(), oriented=self.card.oriented)
        split = dataset.split(chosen.split) if chosen.save_as else dataset.labelled(chosen.split)
        split = in_classes_of(self.card.names, dataset, split, chosen.classes, chosen.single_cls)
        validator = Validator(split, self.card, chosen, self.callbacks)
        validator.say(split.describe())
        if split.object_count():
            self.metrics = validator(runtime)
            validator.report(shared_folder(chosen, self.task, "val"))
            return self.metrics
        validator.detect(runtime)
        folder = shared_folder(chosen, self.task, "val")
        world.from_leader(lambda: validator.save_detections(folder))
        validator.say(f"There are no labels to score against. Detections saved to {folder}")
        return None

    def _own_data(self) -> str:
        """A checkpoint holds only its dataset's name. The path is in the `args.yaml` of its run."""
        if not self.card.data:
            raise UserError("Validation needs a dataset, such as data=dota.yaml.")
        record = Path(self.model_name).absolute().parent.parent / "args.yaml"
        data = Path(str(read_yaml(record).get("data"))) if record.is_file() else Path()
        if data.name == self.card.data and data.is_file():
            return str(data)
        try:
            return str(find_config(self.card.data, "datasets"))
        except UserError:
            raise UserError(f"{self.model_name} was trained on {self.card.data}. Give its path with data=.") from None

    def predict(
        self, source: Any = None, stream: bool = False, **options: Any
    ) -> list[SceneResults] | Iterator[SceneResults]:
        """Detect in a picture of any size, or in many. With `stream`, results are made one at a time."""
        return self._predict(source, stream, parse_options(PredictOptions, self._searching(options)))

    def _predict(self, source: Any, stream: bool, options: PredictOptions, tracker: Any = None) -> Any:
        self.predictor = Predictor(self._runtime(options), self.card, options, self._identity, self.callbacks, tracker)
        results = self.predictor(source, self._saver)
        self._saver = self.predictor.saver or self._saver
        return results if stream else list(results)

    def track(self, source: Any = None, stream: bool = False, persist: bool | None = None, **options: Any) -> Any:
        """As `predict`, and each box has its track's `id`. With `persist`, tracks go on from the last call."""
        from rsyolo.engine.tracking import FAINTEST, Tracker  # the trackers are slow to load

        options |= {} if persist is None else {"persist": persist}
        chosen = parse_options(TrackOptions, self._searching(options, confidence=False))
        chosen = chosen.model_copy(update={"conf": FAINTEST if chosen.conf is None else chosen.conf})
        if chosen.resume:
            raise UserError("resume does not apply when rsyolo runs track, since a track depends on every frame.")
        if not (chosen.persist and self._tracker and self._tracker.name == chosen.tracker):
            self._tracker = Tracker(chosen.tracker)
        return self._predict(source, stream, chosen, self._tracker)

    def export(self, **options: Any) -> str:
        """Write a file beside the checkpoint, or into `project/name` if either is given, and give its path."""
        from rsyolo.engine.exporter import Exporter  # onnx is slow to load

        chosen = parse_options(ExportOptions, self._given(options))
        exporter = Exporter(self._network("export"), self.card, chosen, self.callbacks)
        stem = Path(self.ckpt_path or Path(self.model_name).name).with_suffix("")
        if chosen.project or chosen.name:
            stem = run_folder(chosen, self.task, "export") / stem.name
        return str(exporter(stem))

    def save(self, filename: str | os.PathLike[str] = "saved_model.pt") -> None:
        Checkpoint(self._network("save"), self.card).save(Path(filename))

    def load(self, weights: str | os.PathLike[str]) -> "YOLO":
        """Take the matching layers of a checkpoint of ours or of stock's."""
        if start := load_pretrained(self._network("load weights into"), os.fspath(weights)):
            LOGGER.info(start.description)
            if not self.is_trained and len(start.names) == len(self.names):
                self.model.names = dict(enumerate(start.names))
        self.is_trained = True
        return self

    def to(self, device: Any) -> "YOLO":
        """Make `device` the default of every mode."""
        chosen = choose_device(device)
        self.overrides["device"] = str(chosen)
        if not self._export:
            self.model.to(chosen)
        return self

    def info(self, detailed: bool = False, verbose: bool = True, imgsz: int = 640) -> tuple[int, int, int, float]:
        """Layers, parameters, parameters that learn, and GFLOPs at `imgsz`."""
        network = self._network("describe")
        layers = sum(not any(module.children()) for module in network.modules())
        count, cost = parameter_count(network), flops(network, imgsz) / 1e9
        if verbose:
            LOGGER.info(f"{self.model_name}: {layers} layers, {count:,} parameters, {cost:.1f} GFLOPs at {imgsz} px")
        if detailed:
            LOGGER.info(str(network))
        return layers, count, sum(weight.numel() for weight in network.parameters() if weight.requires_grad), cost

    def fuse(self, *args: Any, **options: Any) -> "YOLO":
        """Detection runs a fused copy. This makes it again, which only a change through a weight's `.data` needs."""
        self._fast = None
        return self

    def _unavailable(self, *args: Any, **options: Any) -> Any:
        raise UserError("rsyolo's models train, val, predict, track and export. They do not tune, embed or benchmark.")

    tune = embed = benchmark = _unavailable
