"""Which weights training starts from, and which of them it leaves alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from timm.models import adapt_input_conv
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from rsyolo.catalog import is_ours
from rsyolo.engine.checkpoint import Checkpoint
from rsyolo.engine.options import TrainOptions
from rsyolo.engine.stock import load_stock
from rsyolo.errors import UserError
from rsyolo.labels.classes import numbers_among
from rsyolo.nn import Network, Stage, Timm


@dataclass(frozen=True)
class Start:
    """What was loaded.

    Attributes:
        whole_backbone: Only a backbone that was loaded whole has stages that are fit to freeze.
        is_detector: Whether that backbone came with the rest of a detector, and not from ImageNet.
        names: That detector's classes.
    """

    description: str
    whole_backbone: bool
    is_detector: bool = False
    names: Sequence[str] = ()


def _backbones(network: Network) -> list[Timm]:
    return [layer for layer in network.model if isinstance(layer, Timm)]


def _kept_classes(old: list[str], new: list[str]) -> dict[int, int]:
    """For each new class that is an old one, that one's number. One that only took another's place was renamed."""
    found = dict(enumerate(numbers_among(old, new)))
    renamed = {index: index for index in found if len(old) == len(new) and index not in found.values()}
    return renamed | {index: number for index, number in found.items() if number is not None}


def _by_class_name(network: Network, weights: dict[str, Tensor], old: list[str], new: list[str]) -> dict[str, Tensor]:
    """The output layers of `weights` in the shapes of `network`'s, with each class's rows under its new number."""
    kept, prefixes, moved = _kept_classes(old, new), {module: name for name, module in network.named_modules()}, {}
    for rows in (rows for stage in network.model if isinstance(stage, Stage) for rows in stage.class_rows()):
        before, after = list(range(rows.before)), list(range(-rows.after, 0))
        targets, sources = (
            [*before, *(rows.before + number for number in side), *after] for side in (kept, kept.values())
        )
        for name, own in rows.layer.named_parameters(prefixes[rows.layer]):
            fresh = own.detach().clone().unflatten(0, (-1, rows.before + len(new) + rows.after))
            if name in weights and weights[name].shape == (
                len(fresh) * (rows.before + len(old) + rows.after),
                *own.shape[1:],
            ):
                fresh[:, targets] = weights[name].unflatten(0, (len(fresh), -1))[:, sources].to(fresh)
                moved[name] = fresh.flatten(0, 1)
    return moved


def transfer(
    network: Network, weights: dict[str, Tensor], origin: str, old: list[str], new: list[str] | None = None
) -> Start:
    """Copy the `weights` whose names and shapes match, and say how many did. The stem spreads over other bands.

    Args:
        old, new: The classes of the weights and of the network. Without `new`, they go by their numbers.
    """
    own = network.state_dict()
    weights = weights | (_by_class_name(network, weights, old, new) if new else {})
    first = next(key for key, value in own.items() if value.ndim == 4 and key.endswith("weight"))
    if first in weights and weights[first].shape[1] == 3 != own[first].shape[1]:
        weights = weights | {first: adapt_input_conv(own[first].shape[1], weights[first])}
    elif first in weights and weights[first].shape[1] == 1 != own[first].shape[1]:
        weights = weights | {first: weights[first].repeat(1, own[first].shape[1], 1, 1) / own[first].shape[1]}
    # Anchors are the YAML's choice, not something learnt.
    matching = {
        key: value
        for key, value in weights.items()
        if key in own and own[key].shape == value.shape and not key.endswith(".shapes")
    }
    learnt = [key for key, _ in network.named_parameters()]
    if not (count := sum(key in matching for key in learnt)):
        raise UserError(f"{origin}: none of its layers match this model's.")
    network.load_state_dict(matching, strict=False)
    layers = min((int(key.split(".")[1]) for key in learnt if key not in matching), default=len(network.model))
    share = sum(own[key].numel() for key in learnt if key in matching) / sum(own[key].numel() for key in learnt)
    which = f", with all of layers 0 to {layers - 1}" if layers else ""
    description = f"Starting from {count} of {len(learnt)} weight tensors of {origin}: {share:.0%} of the model{which}"
    whole = layers >= len(network.spec.backbone)
    return Start(description, whole, whole, old)


def load_pretrained(network: Network, pretrained: bool | str, names: list[str] | None = None) -> Start | None:
    """Load what `pretrained=` asks for, for the classes `names`. None stands for random weights."""
    backbones = _backbones(network)
    file = Path(pretrained).expanduser() if isinstance(pretrained, str) else None
    if file and file.suffix.lower() == ".pt":
        if is_ours(file):
            checkpoint = Checkpoint.load(file)
            return transfer(network, checkpoint.network.state_dict(), str(file), checkpoint.card.names, names)
        stock, card = load_stock(file)
        return transfer(network, stock.stock_weights(), str(file), card.names, names)
    if file and not (file.is_file() and backbones):
        raise UserError(f"pretrained={file}: expected a .pt checkpoint, or a file of a timm backbone's weights.")
    if not pretrained or not backbones:
        return None
    for backbone in backbones:
        try:
            backbone.load_imagenet(str(file) if file else None)
        except Exception as error:  # timm, the hub and the HTTP client each raise their own.
            raise UserError(
                f"The weights of {backbone.name} could not be {f'read from {file}' if file else 'downloaded'} "
                f"({type(error).__name__}). Get model.safetensors from https://huggingface.co/timm/{backbone.name} "
                "and pass pretrained=model.safetensors, or train from random weights with pretrained=False."
            ) from error
    return Start(f"Starting from the ImageNet weights of {', '.join(backbone.name for backbone in backbones)}", True)


def freeze(network: Network, options: TrainOptions) -> list[nn.Module]:
    """Stop the gradients that `options` ask to, and give the layers that must stay in evaluation mode."""
    rows = range(options.freeze) if isinstance(options.freeze, int) else options.freeze or []
    if max(rows, default=0) >= len(network.model) or len(set(rows)) == len(network.model):
        raise UserError(
            f"freeze={options.freeze}: this model has {len(network.model)} layers, "
            f"and freeze={len(network.spec.backbone)} freezes its backbone."
        )
    frozen: list[nn.Module] = [network.model[row] for row in rows]
    for backbone in _backbones(network) if options.freeze_stages else ():
        frozen += backbone.early_layers(options.freeze_stages)
    for layer in frozen:
        layer.requires_grad_(False)
    if options.freeze_norm:
        backbone_layers = network.model[: len(network.spec.backbone)].modules()
        frozen += [layer for layer in backbone_layers if isinstance(layer, _BatchNorm)]
    return frozen
