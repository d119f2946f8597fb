"""The content of a model YAML."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rsyolo.catalog import find_model
from rsyolo.errors import UserError
from rsyolo.files import read_yaml, validated

Row = tuple[int | list[int], Annotated[int, Field(ge=1, le=100)], str, list[Any]]
# A registered name, or a mapping of `type` to that name and of its arguments to their values.
Choice = str | dict[str, Any]


class ModelSpec(BaseModel):
    """A network, with how it is taught. docs/models.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    rsyolo: Literal[1, True]
    about: str = ""
    trainer: Literal["one-stage", "two-stage"] = "one-stage"
    nc: int = Field(1, ge=1, le=100_000)
    channels: int = Field(3, ge=1, le=1024)
    rect: bool = False
    scale: str | None = None
    scales: dict[str, dict[str, Any] | tuple[float, float, float]] = {}
    backbone: list[Row] = Field(max_length=1000)
    head: list[Row] = Field(min_length=1, max_length=1000)
    assigner: Choice | None = None
    losses: dict[str, Choice] = {}
    train: dict[str, Any] = {}

    @property
    def _chosen(self) -> dict[str, Any] | tuple[float, float, float]:
        return self.scales[self.scale] if self.scale else {}

    @property
    def multipliers(self) -> tuple[float, float, float] | None:
        """Stock's `depth, width, max_channels`, if the scale is given in that form."""
        return self._chosen if isinstance(self._chosen, tuple) else None

    def resolve(self, value: Any) -> Any:
        """`value` with each `$name` in it replaced from the scale."""
        if isinstance(value, list | tuple):
            return [self.resolve(item) for item in value]
        if isinstance(value, dict):
            return {key: self.resolve(item) for key, item in value.items()}
        if not isinstance(value, str):
            return value
        if value.startswith("$"):
            if not isinstance(self._chosen, dict) or value[1:] not in self._chosen:
                raise UserError(f'scale "{self.scale}" gives no value for {value}.')
            return self._chosen[value[1:]]
        try:
            return float(value)  # YAML reads 1e-3 as text.
        except ValueError:
            return {"None": None, "nc": self.nc}.get(value, value)

    def with_gains(self, gains: dict[str, float]) -> "ModelSpec":
        """A copy in which each loss named in `gains` has that weight. Stock's heads list no losses, and take any."""
        losses = dict(self.losses)
        for name, weight in gains.items():
            if self.losses and name not in losses:
                raise UserError(f"{name}= does not apply: this model's losses are {', '.join(losses)}.")
            losses[name] = {**as_mapping(losses.get(name, {})), "weight": weight}
        return self.model_copy(update={"losses": losses})


def as_mapping(choice: Choice) -> dict[str, Any]:
    return {"type": choice} if isinstance(choice, str) else dict(choice)


def load_spec(name: str | Path) -> ModelSpec:
    """The model YAML at `name`, at the scale that the name's suffix picks, or else at the file's default."""
    path, suffix = find_model(name)
    content = read_yaml(path)
    if "rsyolo" not in content:
        raise UserError(f"{path} has no `rsyolo: 1` line, so it is a stock model. Train it with `yolo`.")
    spec = validated(ModelSpec, content, path)
    # A file that is itself called `mine-2.yaml` has no suffix unless it has a scale of that name.
    if suffix not in spec.scales and path.name == Path(name).name:
        suffix = None
    stock = re.match(r"yolov?\d+([nsmlx])(?![a-z])", path.stem)  # as in yolo11s-obb.yaml
    scale = suffix or (stock[1] if stock and stock[1] in spec.scales else spec.scale) or next(iter(spec.scales), None)
    if scale is not None and scale not in spec.scales:
        raise UserError(f'{path} has no scale "{scale}". It has: {", ".join(spec.scales) or "none"}.')
    return spec.model_copy(update={"scale": scale})
