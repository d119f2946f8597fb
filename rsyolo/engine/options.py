"""The options of each mode. One that a mode does not have is refused by name, never ignored."""

import os
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StrictBool,
    StrictInt,
)
from ultralytics.utils import DEFAULT_CFG_DICT

from rsyolo.data.augment import Augmentation, Fraction
from rsyolo.data.convert import Target
from rsyolo.data.spec import Bands, Range
from rsyolo.errors import UserError, suggestion
from rsyolo.files import validated


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, int | float) else value


def _lower(value: Any) -> str:
    return str(value).lower()


def _square(value: Any) -> Any:
    if isinstance(value, list | tuple) and not (value and all(side == value[0] for side in value)):
        raise ValueError(
            "give one number, the side of a square. For other shapes, predict has rect=True and export dynamic=True"
        )
    return value[0] if isinstance(value, list | tuple) else value


Side = Annotated[int, Field(ge=32, le=16384)]


def _formats(value: Any) -> Any:
    return value.strip("[]").lower().replace(",", " ").split() if isinstance(value, str) else value


Formats = Annotated[list[Literal["geojson", "gpkg", "csv", "dota", "coco", "yolo"]], BeforeValidator(_formats)]
Zooms = Annotated[list[Annotated[float, Field(ge=0.05, le=8)]], BeforeValidator(_as_list), Field(min_length=1)]
SplitName = Literal["train", "val", "test"]


class Options(BaseModel):
    """What every mode takes."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    verbose: bool = True
    exist_ok: bool = False


class RunOptions(Options):
    """What the modes that write a run's folder take."""

    project: str | None = None
    name: str | None = None


class FramedOptions(RunOptions):
    """How pictures meet a network."""

    imgsz: Annotated[Side, BeforeValidator(_square)] | None = None
    tile: StrictBool | Side | None = None
    overlap: NonNegativeInt | None = None
    bands: Bands | None = None
    stretch: Range | None = None


class DetectOptions(FramedOptions):
    """What every mode that detects takes."""

    device: Any = None
    conf: Fraction | None = None
    iou: Fraction | None = None
    max_det: PositiveInt | None = None
    agnostic_nms: bool = False
    classes: Annotated[list[NonNegativeInt], BeforeValidator(_as_list)] | None = None
    zooms: Zooms = [1]
    rect: bool | None = None


class Precision(BaseModel):
    """Stock's two ways to ask for half precision."""

    half: bool | None = None
    quantize: Literal[16, 32, "fp16", "fp32"] | None = None

    @property
    def in_half(self) -> bool:
        return self.half or self.quantize in (16, "fp16")

    @property
    def names_a_precision(self) -> bool:
        return self.half is not None or self.quantize is not None


class SearchOptions(DetectOptions, Precision):
    """What val and predict take."""

    batch: PositiveInt | None = None
    gsd: PositiveFloat | None = None
    augment: bool = False
    save_as: Formats | None = None
    save_txt: bool = False
    save_conf: bool = False


class PredictOptions(SearchOptions):
    save: bool = False
    save_crop: bool = False
    visualize: bool = False
    resume: bool = False
    vid_stride: PositiveInt = 1
    show: bool = False
    show_boxes: bool = True
    show_labels: bool | None = None
    show_conf: bool = True
    line_width: PositiveInt | None = None

    @property
    def persists(self) -> bool:
        """Whether tracks go on from the last call."""
        return isinstance(self, TrackOptions) and self.persist


class TrackOptions(PredictOptions):
    tracker: str | None = None
    persist: bool = False


class DataOptions(DetectOptions):
    """What train and val take."""

    data: str | None = None
    split: SplitName = "val"
    single_cls: bool = False
    plots: bool = True
    workers: NonNegativeInt = 8


class ValOptions(DataOptions, SearchOptions):
    save_json: bool = False


class ScoreOptions(RunOptions):
    data: str
    detections: str
    bands: Bands | None = None
    stretch: Range | None = None
    split: SplitName = "val"
    task: Literal["obb", "detect"] | None = None
    plots: bool = True


class CheckOptions(FramedOptions):
    data: str
    plots: bool = True


class ConvertOptions(Options):
    data: str
    to: Target
    out: str
    tile: Side | None = None
    overlap: NonNegativeInt | None = None


class TrainOptions(DataOptions, Augmentation):
    """docs/training.md describes them. None leaves the choice to the trainer."""

    epochs: PositiveInt = 100
    time: PositiveFloat | None = None
    patience: NonNegativeInt = 100
    batch: Annotated[StrictInt, Field(ge=1)] | Literal[-1] | Annotated[float, Field(gt=0, lt=1)] | None = None
    nbs: PositiveInt | None = None
    fraction: PositiveFloat = 1.0
    cache: StrictBool | Literal["ram", "disk"] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    deterministic: bool = False
    amp: StrictBool | Literal["fp16", "bf16", "fp32"] = True
    val: bool = True
    save: bool = True
    save_period: int = -1
    resume: StrictBool | str = False
    pretrained: StrictBool | str = True
    cls_remap: bool = True
    model: str | None = None  # only recorded

    freeze: NonNegativeInt | list[NonNegativeInt] | None = None
    freeze_stages: Annotated[int, Field(ge=0, le=4)] = 1
    freeze_norm: bool = False
    optimizer: Annotated[Literal["auto", "sgd", "adam", "adamw", "muon"], BeforeValidator(_lower)] = "auto"
    lr0: PositiveFloat | None = None
    backbone_lr: NonNegativeFloat | None = None
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat | None = None
    decay_all: bool = False
    clip: PositiveFloat = 10
    ema: bool = True
    box: NonNegativeFloat | None = None
    cls: NonNegativeFloat | None = None
    dfl: NonNegativeFloat | None = None
    angle: NonNegativeFloat | None = None

    lrf: Fraction = 0.01
    cos_lr: bool = False
    lr_steps: Annotated[list[PositiveInt], BeforeValidator(_as_list)] | None = None
    warmup_steps: NonNegativeInt | None = None
    warmup_epochs: NonNegativeFloat | None = None
    warmup_ratio: Fraction = 0.05


class ExportOptions(FramedOptions, Precision):
    device: Any = None
    format: Annotated[str, BeforeValidator(_lower)] = "onnx"
    batch: PositiveInt = 1
    dynamic: bool = False
    simplify: bool = True
    opset: Annotated[int, Field(ge=18)] = 18
    workspace: PositiveFloat | None = None
    nms: bool = False
    conf: Fraction | None = None
    iou: Fraction | None = None
    max_det: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    agnostic_nms: bool = False


_MODES: dict[type[Options], str] = {
    TrainOptions: "train",
    ValOptions: "val",
    PredictOptions: "predict",
    TrackOptions: "track",
    ExportOptions: "export",
    ScoreOptions: "score",
    CheckOptions: "check",
    ConvertOptions: "convert",
}
Chosen = TypeVar("Chosen", bound=Options)


def _is_off(key: str, value: Any) -> bool:
    """Whether `value` asks for nothing of a feature that a mode lacks, as `mixup=0` does."""
    return value is None or (not value and key not in ("classes", "split"))


def parse_options(kind: type[Chosen], given: dict[str, Any]) -> Chosen:
    """The options of one mode. A stock option that it lacks may be given only to switch that feature off."""
    known = {*DEFAULT_CFG_DICT, "int8", *(key for options in _MODES for key in options.model_fields)}
    own = {}
    for key, value in given.items():
        if key in kind.model_fields:
            if value is not None:
                own[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
        elif key not in known:
            raise UserError(f'There is no option "{key}".{suggestion(key, kind.model_fields)}')
        elif not _is_off(key, value):
            raise UserError(f"{key}={value} does not apply when rsyolo runs {_MODES[kind]}. Leave it out.")
    options = validated(kind, own, _MODES[kind])
    if isinstance(options, TrainOptions) and options.rect:
        raise UserError("rect=True does not apply when rsyolo runs train: mosaics already fill the input.")
    if isinstance(options, DetectOptions) and options.tile is False and max(options.zooms) > 1:
        raise UserError("With tile=False a picture already fills the input, so zooms= cannot exceed 1. Raise imgsz.")
    return options
