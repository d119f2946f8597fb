"""One step of gradient descent, and the state that lasts between steps."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.parallel import DistributedDataParallel
from ultralytics.utils.torch_utils import ModelEMA

from rsyolo.data import Batch
from rsyolo.engine import world
from rsyolo.engine.hardware import autocast
from rsyolo.engine.options import TrainOptions
from rsyolo.engine.schedule import build_optimizer
from rsyolo.errors import UserError
from rsyolo.nn import Network
from rsyolo.scene import as_input

_MOST_BAD_STEPS = 25


def _ema_decay(updates: int) -> float:
    """An average over about the last tenth of the steps so far, so that it helps short runs as well as long."""
    return min(updates / (updates + 9), 0.9998)


class Learner:
    """A network with its optimiser and its running average.

    Args:
        frozen: Layers that stay in evaluation mode.
    """

    def __init__(
        self,
        network: Network,
        frozen: list[nn.Module],
        options: TrainOptions,
        device: torch.device,
        precision: torch.dtype,
    ) -> None:
        self.network, self.frozen, self.clip = network, frozen, options.clip
        self.device, self.precision = device, precision
        # BatchNorm's statistics are averaged once an epoch instead, by `agree`.
        self._parallel = DistributedDataParallel(network, broadcast_buffers=False) if world.joined() else network
        self.optimizer = build_optimizer(network, options, precision == torch.bfloat16)
        self.scaler = torch.amp.GradScaler(device.type, enabled=precision == torch.float16)
        self.ema = ModelEMA(network)
        self.ema.decay = _ema_decay if options.ema else lambda updates: 0.0
        self.steps = 0
        self._bad_steps = 0
        self.train_mode()

    @property
    def averaged(self) -> Network:
        """The network that is scored and saved."""
        return self.ema.ema

    def train_mode(self) -> None:
        self.network.train()
        for layer in self.frozen:
            layer.eval()

    def backward(
        self, batch: Batch, share: float = 1, last: bool = True
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Add `share` of the batch's gradient to what has been gathered, and give its losses and measures.

        Processes exchange their gradients only for the `last` batch before a step.
        """
        with nullcontext() if last else getattr(self._parallel, "no_sync", nullcontext)():
            with autocast(self.device, self.precision):
                lesson = self._parallel(as_input(batch.pixels, self.device), batch.targets.to(self.device))
            self.scaler.scale(torch.stack(list(lesson.losses.values())).sum() * share).backward()
        return {name: loss.detach() for name, loss in lesson.losses.items()}, lesson.measures

    def step(self, factor: float) -> None:
        """Apply the gathered gradient at `factor` times the full rates. One that is not finite is thrown away."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["initial_lr"] * factor
        self.scaler.unscale_(self.optimizer)
        if nn.utils.clip_grad_norm_(self.network.parameters(), self.clip).isfinite():
            self.scaler.step(self.optimizer)
            self.ema.update(self.network)
            self._bad_steps = 0
        else:
            self._bad_steps += 1
        self.scaler.update()
        self.optimizer.zero_grad()
        self.steps += 1
        if self._bad_steps >= _MOST_BAD_STEPS:
            raise self._diverged()

    def agree(self) -> None:
        """Give every process the same BatchNorm statistics. Their weights are the same already."""
        norms = (
            layer for net in (self.network, self.averaged) for layer in net.modules() if isinstance(layer, _BatchNorm)
        )
        world.average(buffer for layer in norms for buffer in layer.buffers())

    def check_finite(self) -> None:
        values = (value for network in (self.network, self.averaged) for value in network.state_dict().values())
        if not torch.stack([value.isfinite().all() for value in values]).all():
            raise self._diverged()

    def _diverged(self) -> UserError:
        return UserError(
            f"Training diverged by step {self.steps}: its numbers are no longer finite. "
            "The checkpoints are as they were before that. Try a lower lr0, or amp=False."
        )

    def state_dict(self) -> dict[str, Any]:
        parts: dict[str, Any] = {"live": self.network, "optimizer": self.optimizer, "scaler": self.scaler}
        return {name: part.state_dict() for name, part in parts.items()} | {
            "steps": self.steps,
            "updates": self.ema.updates,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`. The learner was made from the averaged weights that were saved beside it."""
        self.network.load_state_dict(state["live"])
        self.optimizer.load_state_dict(state["optimizer"])
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.steps, self.ema.updates = state["steps"], state["updates"]
