"""From what a user asked for to a trainer: a new run, or the rest of an unfinished one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from ultralytics.utils import LOGGER, SETTINGS

from rsyolo.catalog import find_config
from rsyolo.engine import world
from rsyolo.engine.checkpoint import Card, Checkpoint
from rsyolo.engine.course import Course
from rsyolo.engine.hardware import choose_device
from rsyolo.engine.options import TrainOptions, parse_options
from rsyolo.engine.runs import Callbacks, shared_folder
from rsyolo.engine.start import Start, load_pretrained, transfer
from rsyolo.engine.trainer import Trainer
from rsyolo.engine.two_stage import TwoStageTrainer
from rsyolo.errors import UserError
from rsyolo.files import read_yaml
from rsyolo.nn import Network, build_network
from rsyolo.nn.stock_heads import STOCK_GAINS

_TRAINERS: dict[str, type[Trainer]] = {"one-stage": Trainer, "two-stage": TwoStageTrainer}
_MUON_FINE_TUNING = 0.002  # Its steps are all of one size, and at its usual rate they would undo what was loaded.
_RIVALS = {"warmup_steps": ("warmup_epochs",), "cos_lr": ("lr_steps",), "lrf": ("lr_steps",)}
# What may differ when a run goes on, since none of it changes what is learnt.
_CHANGEABLE = {"data", "device", "workers", "cache", "verbose", "plots", "save_period", "patience", "val", "batch"}


def _over(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """`given` over `defaults`, without those defaults that would leave a given option with no effect."""
    beaten = {rival for key in given for rival in _RIVALS.get(key, ())}
    return {key: value for key, value in defaults.items() if key not in beaten} | given


def with_recipe(given: dict[str, Any]) -> dict[str, Any]:
    """The options of the file that `cfg` names, under those that were given."""
    recipe = read_yaml(find_config(given["cfg"], "recipes")) if given.get("cfg") else {}
    if "plugins" in recipe:
        raise UserError(f"{given['cfg']}: a file cannot ask for code to be run. Type plugins= in the command.")
    return {key: value for key, value in _over(recipe, given).items() if key != "cfg"}


def _with_loggers(callbacks: Callbacks) -> Callbacks:
    """Of stock's integrations, TensorBoard, if it is switched on. The others can upload."""
    if not SETTINGS.get("tensorboard") or not world.leads():
        return callbacks
    from ultralytics.utils.callbacks.tensorboard import callbacks as logger

    # Its `on_train_start` only traces a graph of stock's networks.
    added = {event: [*callbacks.get(event, []), call] for event, call in logger.items() if event != "on_train_start"}
    return callbacks | added


def new_run(opened: Network, trained: Card | None, given: dict[str, Any], callbacks: Callbacks) -> Trainer:
    """A trainer for a network like `opened`. If that was `trained`, it starts from its weights, tiling and bands."""
    spec = opened.spec
    defaults = spec.resolve(spec.train)
    imgsz = defaults.pop("imgsz", None)  # a default never counts as typed
    options = parse_options(TrainOptions, _over(defaults, given))
    choose_device(options.device)
    if trained and trained.framing.zoom != 1 and not {"zooms", "tile", "imgsz"} & options.model_fields_set:
        options = options.model_copy(update={"zooms": [trained.framing.zoom]})
    course = Course.read(options, opened.oriented, trained)

    gains = {name: gain for name in STOCK_GAINS if (gain := getattr(options, name)) is not None}
    torch.manual_seed(options.seed)
    channels = course.radiometry.channels
    network = build_network(spec.with_gains(gains).model_copy(update={"nc": len(course.names), "channels": channels}))
    card = course.card(network, options, imgsz, trained.framing if trained else None)
    names = course.names if options.cls_remap else None
    if trained and options.pretrained is True:
        start: Start | None = transfer(network, opened.state_dict(), "the checkpoint", trained.names, names)
    else:
        start = load_pretrained(network, options.pretrained, names)
    if not start or not start.whole_backbone:
        options = options.model_copy(update={"freeze_stages": 0, "freeze_norm": False})
    elif options.backbone_lr is None:
        options = options.model_copy(update={"backbone_lr": 0.5})
    if start and start.is_detector and options.optimizer == "muon" and options.lr0 is None:
        options = options.model_copy(update={"lr0": _MUON_FINE_TUNING})
    if channels not in (1, 3) and "freeze_stages" not in options.model_fields_set:
        options = options.model_copy(update={"freeze_stages": 0})  # the stem has yet to tell the bands apart
    if options.verbose:
        LOGGER.info(
            start.description if start else "Starting from random weights, so no stage of the backbone is frozen"
        )
    return _TRAINERS[spec.trainer](
        network, course, card, options, shared_folder(options, card.task, "train"), _with_loggers(callbacks)
    )


@dataclass(frozen=True)
class Unfinished:
    """The `last.pt` at `path`, and the `options` of its run."""

    path: Path
    checkpoint: Checkpoint
    options: dict[str, Any]

    @classmethod
    def load(cls, path: Any) -> "Unfinished":
        if not isinstance(path, str | Path):
            raise UserError("resume needs the run's checkpoint: yolo train resume model=runs/obb/train/weights/last.pt")
        checkpoint = Checkpoint.load(Path(path))
        if not checkpoint.resume:
            raise UserError(
                f"{path} cannot be resumed: only an unfinished run's last.pt can. To fine-tune it, leave out resume."
            )
        return cls(Path(path), checkpoint, checkpoint.resume["options"])


def resumed_run(run: Unfinished, given: dict[str, Any], callbacks: Callbacks) -> Trainer:
    """A trainer that goes on with `run`, in its folder."""
    path, checkpoint, saved = run.path, run.checkpoint, run.options
    before, options = parse_options(TrainOptions, saved), parse_options(TrainOptions, saved | given)
    fixed = [
        key
        for key in given
        if key not in {*_CHANGEABLE, "resume", "model"} and getattr(before, key, None) != getattr(options, key, None)
    ]
    if fixed:
        raise UserError(
            f"{', '.join(fixed)} cannot change when a run is resumed. These can: {', '.join(sorted(_CHANGEABLE))}."
        )
    course = Course.read(options, checkpoint.card.oriented, checkpoint.card)
    if course.names != checkpoint.card.names:
        raise UserError(f"{course.dataset.file}: its classes are not those that {path} was training on.")
    card = replace(checkpoint.card, data=course.dataset.file.name)
    folder = path.absolute().parent
    folder = folder.parent if folder.name == "weights" else folder
    return _TRAINERS[checkpoint.network.spec.trainer](
        checkpoint.network, course, card, options, folder, _with_loggers(callbacks), checkpoint.resume
    )
