"""The content of a dataset YAML. Stock's form is a part of ours."""

from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    field_validator,
)

from rsyolo.errors import UserError
from rsyolo.files import read_yaml, validated
from rsyolo.labels import nwpu, visdrone

Format = Literal[
    "yolo",
    "dota",
    "coco",
    "voc",
    "nwpu",
    "hrsc",
    "fair1m",
    "cvat",
    "labelme",
    "labelstudio",
    "visdrone",
    "csv",
    "vector",
]
Bands = Annotated[
    list[PositiveInt], BeforeValidator(lambda bands: [bands] if isinstance(bands, int) else bands), Field(min_length=1)
]
_Paths = str | list[str]


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if not pair[0] < pair[1]:
        raise ValueError("the first value must be the lower")
    return pair


Range = Annotated[tuple[float, float], AfterValidator(_rising)]


class Part(BaseModel):
    """Pictures and their labels.

    Attributes:
        images: A folder, or a text file of pictures' paths.
        labels: A folder or file. Of a list, the first that exists.
        names: A text file that picks pictures by name.
        area, layer, class_field: For this part, in place of the dataset's own.
    """

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    images: str | None = None
    labels: _Paths | None = None
    names: str | None = Field(None, alias="list")
    area: str | None = None
    layer: str | None = None
    class_field: str | None = None


_Split = str | Part | list[str | Part] | None


class DatasetSpec(BaseModel):
    """docs/datasets.md describes each key. Other keys are left alone, and `download` is never run."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: str | None = None
    format: Format = "yolo"
    homepage: str | None = None
    train: _Split = None
    val: _Split = None
    test: _Split = None
    unsplit: _Split = None
    names: list[str] | None = None
    nc: int | None = Field(None, ge=1, le=100_000)
    ignore: list[str] = []
    rectangles: bool = False
    tile: PositiveInt | None = None
    overlap: NonNegativeInt | None = None
    aliases: dict[str, str] = {}
    area: str | None = None
    area_layer: str | None = None
    complete: bool = False
    layer: str | None = None
    class_field: str | None = None
    bands: Bands | None = None
    channels: int = Field(3, ge=1, le=1024)
    stretch: Range | None = None
    albumentations: list[str | dict[str, dict[str, Any] | None]] = []

    @field_validator("format", mode="before")
    @classmethod
    def _in_any_case(cls, name: Any) -> Any:
        return name.lower() if isinstance(name, str) else name

    @field_validator("names", mode="before")
    @classmethod
    def _by_index(cls, names: Any) -> Any:
        if not isinstance(names, dict):
            return names
        numbered = {str(index): name for index, name in names.items()}
        if set(numbered) != {str(index) for index in range(len(names))}:
            raise ValueError("classes must be numbered from 0 with no gaps")
        return [numbered[str(index)] for index in range(len(names))]

    def parts(self, split: str) -> list[Part]:
        given = getattr(self, split) or []
        return [
            Part.model_validate({"images": part}) if isinstance(part, str) else part
            for part in (given if isinstance(given, list) else [given])
        ]


def load_dataset_spec(path: Path) -> DatasetSpec:
    content = read_yaml(path)
    for key in content:
        close = get_close_matches(str(key).lower().removesuffix("_size"), DatasetSpec.model_fields, 1, 0.8)
        if key not in DatasetSpec.model_fields and close and close[0] not in content:
            raise UserError(f'{path}: unknown key "{key}". Did you mean "{close[0]}"?')
    spec = validated(DatasetSpec, content, path)
    if spec.names and spec.nc not in (None, len(spec.names)):
        raise UserError(f"{path}: nc is {spec.nc}, but there are {len(spec.names)} names.")
    if spec.names and len(set(spec.names)) < len(spec.names):
        raise UserError(f"{path}: a class is listed twice in names.")
    if spec.format in ("nwpu", "visdrone") and not spec.names:
        spec.names = list(nwpu.NAMES if spec.format == "nwpu" else visdrone.NAMES)
    if spec.format == "yolo" and not spec.names:
        if not spec.nc:
            raise UserError(f'{path}: YOLO labels hold no class names, so it needs "names". Or is "format" missing?')
        spec.names = [f"class_{index}" for index in range(spec.nc)]
    return spec
