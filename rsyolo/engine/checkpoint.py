"""Checkpoints as plain data, which load with `torch.load(weights_only=True)`."""

import io
import pickle
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch.utils._pytree import tree_map_only

from rsyolo import __version__
from rsyolo.catalog import MARKER
from rsyolo.errors import UserError
from rsyolo.files import replacing, validated
from rsyolo.imagery import RGB, Framing, Radiometry
from rsyolo.nn import ModelSpec, Network, build_network
from rsyolo.nn.registry import is_registered, plugins_in

FORMAT = 1
# Options that can hold paths, and so stay out of a finished checkpoint.
PRIVATE = {"model", "data", "project", "name", "pretrained", "resume", "device", "cfg", "plugins"}
_DAMAGED = (OSError, EOFError, RuntimeError, LookupError, TypeError, ValueError, AttributeError, pickle.UnpicklingError)


@dataclass(frozen=True)
class Card:
    """What detection needs to know about a network, besides how to run it.

    Attributes:
        multiple: The sides of the network's input must be multiples of this.
        data: The name of the dataset YAML that it was trained on, without its folder.
        rect: Whether pictures are by default padded only to a `multiple`, and not to a square.
        seen: The fingerprints of the pictures that it was trained on, with spaces between them.
    """

    names: list[str]
    framing: Framing
    radiometry: Radiometry = RGB
    oriented: bool = True
    multiple: int = 32
    data: str | None = None
    rect: bool = False
    seen: str = ""

    @property
    def task(self) -> str:
        return "obb" if self.oriented else "detect"

    def as_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Card":
        return TypeAdapter(cls).validate_python(content)


@dataclass(frozen=True)
class Checkpoint:
    """A network and its card.

    Attributes:
        training: How it was trained and what it scored, for people to read.
        resume: What an unfinished run needs in order to go on.
    """

    network: Network
    card: Card
    training: dict[str, Any] = field(default_factory=dict)
    resume: dict[str, Any] | None = None

    def save(self, path: Path) -> None:
        content = {
            MARKER: FORMAT,  # first, where `is_ours` looks for it
            "rsyolo_version": __version__,
            "model": self.network.spec.model_dump(mode="json", exclude={"train": PRIVATE}),
            "plugins": plugins_in(self.network.spec.model_dump()),
            "card": self.card.as_dict(),
            "training": self.training,
            "weights": {key: value.cpu() for key, value in self.network.state_dict().items()},
            "resume": tree_map_only(torch.Tensor, torch.Tensor.cpu, self.resume),
        }
        torch.save(content, whole := io.BytesIO())  # on a file, it would hide a full disk behind an error of its own
        with replacing(path) as partial:
            partial.write_bytes(whole.getbuffer())

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        try:
            content = torch.load(path, map_location="cpu", weights_only=True)
            check_format(content[MARKER], path)
            if missing := {name: file for name, file in content.get("plugins", {}).items() if not is_registered(name)}:
                files = ",".join(sorted(set(missing.values())))
                raise UserError(
                    f"{path} needs {', '.join(missing)} from a plug-in, and rsyolo never runs a file unasked. "
                    f'If you have that file and trust it, add plugins={files}, or use YOLO(model, plugins="{files}").'
                )
            network = build_network(validated(ModelSpec, content["model"], path), str(path))
            network.load_state_dict(content["weights"])
            return cls(network.eval(), Card.from_dict(content["card"]), content["training"], content["resume"])
        except _DAMAGED as error:
            raise UserError(f"{path}: this is not a whole rsyolo checkpoint ({type(error).__name__}).") from error


def check_format(version: int, path: Path) -> None:
    if version != FORMAT:
        raise UserError(f"{path} has format version {version}, and this rsyolo reads {FORMAT}. Upgrade rsyolo.")
