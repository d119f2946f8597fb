"""Any timm network as a backbone."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from rsyolo.errors import UserError
from rsyolo.nn.registry import register


@register
class Timm(nn.Module):
    """A timm network's feature maps, finest first. It normalises its input as its weights expect.

    Args:
        name: The network and its weights, such as `resnet18.a1_in1k`.
        levels: The strides of the maps to give.
        blocks: For a shallower ResNet or HRNet: keep this many blocks in a row, and one HRNet module a stage.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, c1: int, name: str, levels: Sequence[int] = (8, 16, 32), blocks: int | None = None) -> None:
        super().__init__()
        # timm also takes `hf-hub:` and `local-dir:` names, which would make opening a checkpoint fetch files.
        if ":" in name or not timm.is_model(name):
            raise UserError(f'timm has no network called "{name}".')
        self.name = name
        self._options: dict[str, Any] = {"features_only": True, "in_chans": c1}
        if name.startswith("hrnet"):
            self._options["feature_location"] = ""  # its branches themselves, not its classifier's widened copies
        self.body = timm.create_model(name, **self._options)
        if blocks:
            self._shorten(blocks)
        strides = self.body.feature_info.reduction()
        if not set(levels) <= set(strides):
            raise UserError(f"{name} has maps at strides {strides}, not {list(levels)}.")
        self._picked = [strides.index(stride) for stride in levels]
        for key in ("mean", "std"):
            values = torch.tensor(self.body.pretrained_cfg[key])
            self.register_buffer(key, (values if len(values) == c1 else values.mean().repeat(c1)).view(1, -1, 1, 1))

    def _shorten(self, blocks: int) -> None:
        children = dict(self.body.named_children())
        rows = [stage for key, stage in children.items() if key.startswith("layer")]
        if not rows:
            raise UserError("`blocks` applies only to a ResNet or an HRNet.")
        for stage in (stage for key, stage in children.items() if key.startswith("stage")):
            del stage[1:]
            rows += stage[0].branches
        for row in rows:
            del row[blocks:]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body((images - self.mean) / self.std)
        return [maps[index] for index in self._picked]

    def load_imagenet(self, file: str | None = None) -> None:
        """Take the ImageNet weights from `file`, or else from Hugging Face's cache or hub."""
        overlay = {"file": file} if file else None
        source = timm.create_model(self.name, pretrained=True, pretrained_cfg_overlay=overlay, **self._options)
        weights = source.state_dict()
        self.body.load_state_dict({key: weights[key] for key in self.body.state_dict() if key in weights}, strict=False)

    def early_layers(self, stages: int) -> list[nn.Module]:
        """The stem and the first `stages` stages: every layer up to the map at stride `2 ** (stages + 1)`."""
        children = dict(self.body.named_children())
        if self.name.startswith("hrnet"):
            last = "layer1" if stages == 1 else f"stage{stages}"
        else:
            ends = [info["module"] for info in self.body.feature_info.info if info["reduction"] <= 2 ** (stages + 1)]
            last = ends[-1].replace(".", "_") if ends else ""
        names = list(children)
        return list(children.values())[: names.index(last) + 1] if last in names else []
