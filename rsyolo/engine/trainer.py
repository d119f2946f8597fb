"""The training loop."""

import copy
import math
import os
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
import yaml
from torch import Tensor
from ultralytics.utils import LOGGER, TQDM

from rsyolo.data import Batches
from rsyolo.data.checks import warnings_about
from rsyolo.engine import world
from rsyolo.engine.batch_size import fitting_batch
from rsyolo.engine.checkpoint import PRIVATE, Card, Checkpoint
from rsyolo.engine.course import Course
from rsyolo.engine.hardware import choose_device, core_count, listed_devices, training_precision
from rsyolo.engine.learner import Learner
from rsyolo.engine.options import DataOptions, FramedOptions, TrainOptions, ValOptions
from rsyolo.engine.records import draw_batch, plot_history, write_history
from rsyolo.engine.runs import Callbacks, Job
from rsyolo.engine.runtime import TorchRuntime
from rsyolo.engine.schedule import rate_factor
from rsyolo.engine.start import freeze
from rsyolo.engine.validator import Validator
from rsyolo.errors import UserError
from rsyolo.files import remove_partials, write_text
from rsyolo.imagery import open_image
from rsyolo.metrics import Scores
from rsyolo.nn import Network, Stage


@dataclass
class Standing:
    """How far a run has come.

    Attributes:
        epochs, seconds: Done so far.
        history: The rows of results.csv.
        over: Whether all that is left is to report.
    """

    epochs: int = 0
    seconds: float = 0
    best_fitness: float = -1
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    over: bool = False


class Trainer(Job):
    """Trains a one-stage detector. The attributes that callbacks commonly read have stock's names.

    Args:
        resume: The state that an unfinished run saved, in which case `network` holds its averaged weights.
    """

    def __init__(
        self,
        network: Network,
        course: Course,
        card: Card,
        options: TrainOptions,
        folder: Path,
        callbacks: Callbacks | None = None,
        resume: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(options, callbacks)
        self.card, self.save_dir, self.epochs = card, folder, options.epochs
        self.wdir, self.csv = folder / "weights", folder / "results.csv"
        self.last, self.best = self.wdir / "last.pt", self.wdir / "best.pt"
        self.device = choose_device(options.device)
        if on_gpu := self.device.type == "cuda":
            torch.cuda.set_device(self.device)  # or pinning memory would claim a part of GPU 0 too
        precision = training_precision(self.device, options.amp)
        self.model = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        samples, batch = course.samples(card, options), options.batch
        sizes = samples.object_sizes()
        for stage in (layer for layer in network.model if isinstance(layer, Stage) and not resume):
            if remark := stage.prepare(sizes, options.seed):
                self.say(remark)
        self.learner = Learner(network, freeze(network, options), options, self.device, precision)
        self.optimizer, self.ema = self.learner.optimizer, self.learner.ema
        self.standing = Standing(**resume["standing"]) if resume else Standing()
        if resume:
            self.learner.load_state_dict(resume["learner"])

        processes = world.size()
        if not isinstance(batch, int) or batch < 1:
            fits = fitting_batch(network, card.framing.size, self.device, precision, len(samples) // processes, batch)
            batch = processes * min(world.from_each(lambda: fits))
        if batch % processes:
            raise UserError(
                f"batch={batch} is for all {processes} processes together, so it must be a multiple of that."
            )
        if batch == processes and card.framing.size <= 128:  # BatchNorm cannot learn from a map of one cell
            raise UserError(
                f"batch={batch} is too small to train on {card.framing.size} px. Double it, or raise imgsz."
            )
        self.batch_size, self.accumulate = batch, max(round((options.nbs or batch) / batch), 1)
        # On a CPU the network needs every core more than loading does.
        cores = max(core_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
        workers = min(options.workers, cores) if on_gpu else 0
        if "workers" in options.model_fields_set:
            workers = options.workers
        self._workers = workers
        self.train_loader = Batches(samples, batch, options.seed, workers, (world.rank(), processes), on_gpu)
        device = str(self.device) if processes == 1 else ",".join(map(str, listed_devices(options.device)))
        self.args = options.model_copy(update={"batch": batch, "data": str(course.dataset.file), "device": device})
        # The card already holds the typed sizes and bands. Its zoom is the one to score at.
        scoring = options.model_dump(
            include=set(DataOptions.model_fields) - set(FramedOptions.model_fields) - {"zooms"}
        )
        self.validator = Validator(course.val, card, ValOptions(**scoring, verbose=options.verbose), callbacks)
        self.data = {"names": dict(enumerate(card.names)), "nc": len(card.names)}
        self.epoch, self.stop = self.standing.epochs, False
        self.tloss: dict[str, Tensor] = {}
        self.loss_items: dict[str, Tensor] = {}
        self.epoch_time: float | None = None
        newest = self.standing.history[-1] if self.standing.history else {}
        self.metrics = {key: value for key, value in newest.items() if key.startswith("metrics/")}
        self.fitness: float | None = None
        self.say(f"{course.train.describe()}\n{course.val.describe()}")
        splits = [course.train] if options.split == "train" else [course.train, course.val]
        for warning in warnings_about(splits, card.names, card.framing):
            LOGGER.warning(warning)
        if treatment := open_image(course.train.pictures[0].path, card.radiometry).treatment:
            self.say(f"Pixels of {course.train.pictures[0].path.name}: {treatment}")
        where = str(self.device) if processes == 1 else f"{processes} {self.device.type} devices"
        self.say(
            f"Training on {where} in {str(precision).removeprefix('torch.')}: {card.framing.describe()}, "
            f"{len(samples):,} samples an epoch, batch {batch}\nLogging results to {folder}"
        )

    @property
    def lr(self) -> dict[str, float]:
        return {f"lr/pg{index}": group["lr"] for index, group in enumerate(self.optimizer.param_groups)}

    @property
    def best_fitness(self) -> float:
        return self.standing.best_fitness

    @property
    def loss(self) -> Tensor | None:
        return torch.stack(list(self.loss_items.values())).sum() if self.loss_items else None

    @property
    def loss_names(self) -> tuple[str, ...]:
        return tuple(self.loss_items)

    def label_loss_items(self, items: dict[str, Tensor], prefix: str = "train") -> dict[str, float]:
        return {f"{prefix}/{name}": float(value) for name, value in items.items()}

    def train(self) -> Scores:
        """Train to the end, and give the scores of the best checkpoint."""
        if world.leads():
            record = self.args.model_dump(mode="json") | {"workers": self._workers}
            write_text(self.save_dir / "args.yaml", yaml.safe_dump(record, allow_unicode=True))
            for folder in (self.save_dir, self.last.parent):
                remove_partials(folder)
        was_deterministic = torch.are_deterministic_algorithms_enabled()
        if self.args.deterministic:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            for event in ("on_pretrain_routine_start", "on_pretrain_routine_end", "on_train_start"):
                self.run_callbacks(event)
            self._started = time.monotonic() - self.standing.seconds
            self.stop = self.standing.over or (self.standing.epochs > 0 and self._progress(self.standing.epochs) >= 1)
            while not self._anyone_stops():
                self.epoch = self.standing.epochs
                self._train_epoch()
                self._end_epoch()
            scores = self._finish()
            self.run_callbacks("on_train_end")
            return scores
        except (KeyboardInterrupt, OSError):  # such as a full disk
            if self.last.exists():
                LOGGER.info(f'\nStopped. To go on from the last whole epoch: yolo train resume model="{self.last}"')
            raise
        finally:
            torch.use_deterministic_algorithms(was_deterministic, warn_only=True)
            self.run_callbacks("teardown")

    def _progress(self, epochs_done: float) -> float:
        """The share of the run that is done: of its `time` if it has one, and otherwise of its epochs."""
        if self.args.time:
            return min(world.highest(time.monotonic() - self._started) / (self.args.time * 3600), 1)
        return epochs_done / self.epochs

    def _train_epoch(self) -> None:
        self.run_callbacks("on_train_epoch_start")
        self.learner.train_mode()
        torch.manual_seed(self.args.seed * 1_000_003 + self.epoch + (world.rank() << 40))
        count = len(self.train_loader)
        if self.args.time and self.epoch:
            self.epochs = max(math.ceil(self.epoch / self._progress(self.epoch)), self.epoch + 1)
        mosaic = self.epoch < self.epochs - self.args.close_mosaic
        bar = TQDM(self.train_loader.epoch(self.epoch, mosaic), total=count, disable=None if self.verbose else True)
        self.tloss = {}
        for index, batch in enumerate(bar):
            self.run_callbacks("on_train_batch_start")
            if self.args.plots and self.epoch == 0 and index < 3 and world.leads():
                draw_batch(self.save_dir / f"train_batch{index}.jpg", batch, self.card.names)
            first = index - index % self.accumulate
            gathered = min(self.accumulate, count - first)
            losses, measures = self.learner.backward(batch, 1 / gathered, index + 1 == first + gathered)
            self._record(index, losses, measures)
            if index + 1 == first + gathered:
                progress = self._progress(self.epoch + first / count)
                self.learner.step(
                    rate_factor(self.args, self.learner.steps, math.ceil(count / self.accumulate), progress)
                )
                self.run_callbacks("optimizer_step")
                self.stop |= progress >= 1
            bar.set_description(
                f"Epoch {self.epoch + 1}{'' if self.args.time else f'/{self.epochs}'}  {self._status()}"
            )
            self.run_callbacks("on_train_batch_end")
            if self._anyone_stops():
                break
        bar.close()
        self.learner.agree()
        world.average(self.tloss.values())
        self.learner.check_finite()
        self.run_callbacks("on_train_epoch_end")

    def _anyone_stops(self) -> bool:
        """A callback may set `stop` in one process alone."""
        self.stop = bool(world.highest(self.stop))
        return self.stop

    def _record(self, index: int, losses: dict[str, Tensor], measures: dict[str, Tensor]) -> None:
        """Take the epoch's batch number `index` into the means that are logged, unless its step will be skipped."""
        self.loss_items = {f"{name}_loss": loss for name, loss in losses.items()}
        for name, loss in self.loss_items.items():
            mean = self.tloss.get(name, torch.zeros_like(loss))
            self.tloss[name] = mean.lerp(torch.where(loss.isfinite(), loss, mean), 1 / (index + 1))

    def _status(self) -> str:
        return "  ".join(f"{name.removesuffix('_loss')} {value:.3f}" for name, value in self.tloss.items())

    def _score(self, network: Network) -> Scores:
        return self.validator(TorchRuntime.on_a_copy(network, self.device))

    def _end_epoch(self) -> None:
        standing = self.standing
        standing.epochs += 1
        self.stop |= self._progress(standing.epochs) >= 1
        self._anyone_stops()
        improved = False
        if self.args.val or self.stop:
            try:
                scores = self._score(self.learner.averaged)
            except UserError as error:  # a damaged picture, which must not cost the training so far
                self._save(self.last, resumable=True)
                raise UserError(f'{error}\nOnce that is mended: yolo train resume model="{self.last}"') from None
            self.metrics = scores.results_dict
            self.fitness = self.metrics.pop("fitness")
            self.say("  ".join(f"{figure} {scores.mean(figure):.3f}" for figure in ("AP50", "AP75", "AP50-95")))
            if improved := self.fitness >= standing.best_fitness:
                standing.best_fitness, standing.best_epoch = self.fitness, standing.epochs
            if 0 < self.args.patience <= standing.epochs - standing.best_epoch:
                self.say(f"Stopping: the score has not risen for {self.args.patience} epochs (patience=).")
                self.stop = True
        self.epoch_time = time.monotonic() - self._started - standing.seconds
        standing.seconds += self.epoch_time
        row = {"epoch": standing.epochs, "time": standing.seconds}
        standing.history.append(row | self.label_loss_items(self.tloss) | self.metrics | self.lr)
        standing.over = self.stop
        try:
            if world.leads():
                write_history(self.csv, standing.history)
        except PermissionError:  # as on Windows while a spreadsheet has it open
            LOGGER.warning(f"{self.csv} is in use. Its rows will be written after the next epoch.")

        # best.pt goes first: a last.pt that records a best score must never be ahead of it.
        if improved:
            self._save(self.best)
        if self.args.save or self.stop:
            self._save(self.last, resumable=True)
            if self.args.save_period > 0 and self.epoch % self.args.save_period == 0:
                self._save(self.last.with_name(f"epoch{self.epoch}.pt"))
            self.run_callbacks("on_model_save")
        self.run_callbacks("on_fit_epoch_end")

    def _save(self, path: Path, resumable: bool = False) -> None:
        if not world.leads():
            return
        options = self.args.model_dump(mode="json", exclude=PRIVATE)
        training, resume = {"epochs": self.standing.epochs, "metrics": self.metrics, "options": options}, None
        if resumable:
            typed = self.args.model_dump(mode="json", exclude_unset=True)
            resume = {"options": typed, "standing": asdict(self.standing), "learner": self.learner.state_dict()}
        Checkpoint(self.learner.averaged, self.card, training, resume).save(path)

    def _finish(self) -> Scores:
        # The run may have ended before it was ever scored, or gone on from a last.pt that was moved alone.
        if not self.standing.best_epoch or not self.best.exists():
            self._save(self.best)
        # Other machines may not see the leader's files.
        self.best_network = copy.deepcopy(self.learner.averaged)
        self.best_network.load_state_dict(world.from_leader(lambda: Checkpoint.load(self.best).network.state_dict()))
        scores = self.validator.metrics
        if not scores or self.standing.best_epoch != self.standing.epochs:
            scores = self._score(self.best_network)
        self.say(f"\n{self.standing.epochs} epochs took {self.standing.seconds / 60:.1f} minutes. Best: {self.best}")
        self.validator.report(self.save_dir)
        if self.args.plots and world.leads() and self.csv.exists():
            plot_history(self.csv)
        world.from_leader(lambda: self._save(self.last))  # only now is there nothing left to resume
        return scores
