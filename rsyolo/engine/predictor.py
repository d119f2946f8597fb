"""Prediction: from a source to `Results`, and to files."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from ultralytics.utils import LOGGER, TQDM
from ultralytics.utils.checks import check_imshow

from rsyolo.drawing import save_picture
from rsyolo.engine import world
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.heat_map import heat_map
from rsyolo.engine.journal import Journal
from rsyolo.engine.options import PredictOptions
from rsyolo.engine.results import SceneResults
from rsyolo.engine.runs import Callbacks, Job, run_folder, shared_folder
from rsyolo.engine.runtime import CONF, Runtime, TorchRuntime, plan_search
from rsyolo.engine.saver import Saver
from rsyolo.engine.sources import Frame, list_sources, open_source
from rsyolo.engine.validator import capped
from rsyolo.errors import UserError
from rsyolo.imagery import Image
from rsyolo.scene import Detections, detect_scenes

_TILES_FOR_A_BAR = 9
_NO_EFFECT_ON_FILES = {"resume", "verbose", "show", "device", "batch", "exist_ok"}


class Predictor(Job):
    """Detects in pictures of any size.

    Args:
        identity: Changes when the model does.

    Attributes:
        failures: The error of each source that could not be read. The others are still done.
    """

    def __init__(
        self,
        runtime: Runtime,
        card: Card,
        options: PredictOptions,
        identity: str,
        callbacks: Callbacks | None = None,
        tracker: Any = None,
    ) -> None:
        super().__init__(options, callbacks)
        if options.visualize and not isinstance(runtime, TorchRuntime):
            raise UserError("visualize=True needs gradients, which an export does not have. Use its checkpoint.")
        self.card, self.args, self.tracker = card, options, tracker
        self.search = plan_search(runtime, card, options, CONF, options.batch)
        self.runtime = runtime.under(self.search)
        self.radiometry = card.radiometry.adjusted(options.bands, options.stretch)
        self._settings = f"{identity} {options.model_dump_json(exclude=_NO_EFFECT_ON_FILES)}"
        self.saver: Saver | None = None
        self.save_dir: Path | None = None
        self.results: list[SceneResults] = []
        self.failures: list[UserError] = []
        self._latest: list[SceneResults] = []
        self._bar: Any = None
        self._showing = options.show and check_imshow(warn=True)

    @property
    def trackers(self) -> list[Any]:
        return [self.tracker.stock] if self.tracker else []

    @property
    def batch(self) -> tuple[list[str], list[np.ndarray], list[str]]:
        """As in stock: the paths and the BGR pixels of the latest results."""
        return [one.path for one in self._latest], [one.orig_img for one in self._latest], [""] * len(self._latest)

    def __call__(self, source: Any, earlier: Saver | None = None) -> Iterator[SceneResults]:
        """One result for each picture or frame, made as it is asked for. A missing source is reported at once.

        Args:
            earlier: Where the model's last call saved.
        """
        options, self._sources = self.args, list_sources(source, self.radiometry)
        if any(source.is_sequence and not source.is_file for source in self._sources):
            self.search = replace(self.search, live=options.batch is None)
        self._alone = len(self._sources) == 1
        # Under torchrun, a call that names no folder is this process's own business.
        self._shared = isinstance(source, str | Path) and not self._alone and world.joined()
        if any((options.save, options.save_txt, options.save_crop, options.save_as, options.visualize, options.resume)):
            if earlier and earlier.continues(self.card, options, self._sources):
                self.saver = earlier
            else:
                make, mode = shared_folder if self._shared else run_folder, "track" if self.tracker else "predict"
                folder = make(options, self.card.task, mode, newest=options.resume)
                self.saver = Saver(folder, self.card, options, self._sources)
            self.save_dir, self._journal = self.saver.folder, Journal(self.saver.folder, self._settings)
            self._sources = [self.saver.named(source, options) for source in self._sources]
        if self._shared:
            self._sources = world.share(self._sources)
        return self._results()

    def _fail(self, error: UserError) -> None:
        if self._alone:
            raise error
        LOGGER.error(str(error))
        self.failures.append(error)

    def _detections(self) -> Iterator[tuple[Frame, Detections, bool]]:
        """Each frame, its detections, and whether they are new."""
        waiting: deque[tuple[Frame, Detections | None]] = deque()

        def images() -> Iterator[Image]:
            for source in self._sources:
                try:
                    finished = self._journal.recall(source) if self.args.resume else None
                    for frame in open_source(source, self.radiometry, self.args.vid_stride):
                        waiting.append((frame, finished))
                        if finished is None:
                            yield frame.image
                        else:
                            frame.image.close()  # thousands may be waiting
                except UserError as error:
                    self._fail(error)

        def recalled() -> Iterator[tuple[Frame, Detections, bool]]:
            while waiting and (finished := waiting[0][1]) is not None:
                yield waiting.popleft()[0], finished, False

        for image, found in detect_scenes(images(), self.runtime, self.search, self._on_tile):
            yield from recalled()
            frame, _ = waiting.popleft()
            if isinstance(found, UserError):
                self._fail(found)
            else:
                yield frame, capped(found, self.args.max_det, image), True
        yield from recalled()

    def _results(self) -> Iterator[SceneResults]:
        self.run_callbacks("on_predict_start")
        started, counts, latest = time.perf_counter(), Counter[str](), None
        saver = self.saver
        try:
            for frame, found, new in self._detections():
                milliseconds = (time.perf_counter() - started) * 1000
                self._latest = [SceneResults(frame.image, found, self.card.names, self.card.oriented, milliseconds)]
                self.run_callbacks("on_predict_batch_start")
                self.results = list(self._latest)
                if self.tracker:
                    if frame.source is not latest and not self.args.persists:
                        self.tracker.reset()
                    self.results, latest = [self.tracker(self.results[0])], frame.source
                self.run_callbacks("on_predict_postprocess_end")
                result = self.results[0]  # as a callback may have changed it
                self._put_out(frame, found, result, new)
                where = frame.source.path + (f" frame {frame.number}" if frame.number else "")
                took = f"{milliseconds:.0f} ms" if new else "done before"
                self.say(f"{where}: {self._summary(frame.image, result.detections())}, {took}")
                counts.update(frames=1, of_videos=bool(frame.number), objects=len(result))
                frame.image.close()
                self.run_callbacks("on_predict_batch_end")
                yield from self.results
                started = time.perf_counter()
        except BaseException:
            # Being stopped is how a stream ends, and a video cannot be resumed.
            if saver and counts["of_videos"] and not self._shared:
                saver.outputs.finish()
            if saver:
                saver.close_videos()
            raise
        if saver and self._shared:
            everyone = world.from_each(lambda: (saver.outputs.kept, counts, self.failures))
            saver.outputs.kept = dict(sorted(item for kept, _, _ in everyone for item in kept.items()))
            counts = sum((own for _, own, _ in everyone), Counter())
            self.failures = [failure for _, _, own in everyone for failure in own]
        if self.failures and not counts["frames"]:
            raise UserError(f"None of the {len(self.failures)} sources could be read. {self.failures[0]}")
        if not counts["objects"]:
            self.say(
                f"Nothing was found at conf={self.search.conf:g}. Try a lower conf=, other sizes with zooms=[0.5,1,2], "
                f"or other bands= if the colours look wrong. This model knows only: {', '.join(self.card.names)}."
            )
        if saver and (world.leads() or not self._shared):
            saver.outputs.finish()
        if saver:
            saver.close_videos()
            self.say(f"Results saved to {self.save_dir}")
        self.run_callbacks("on_predict_end")

    def _on_tile(self, image: Image, done: int, total: int) -> None:
        if total < _TILES_FOR_A_BAR or not self.verbose:
            return
        if done == 1:
            self._bar = TQDM(total=total, desc=f"Tiles of {Path(image.path).name}")
        self._bar.update(1)
        if done == total:
            self._bar.close()

    def _summary(self, image: Image, found: Detections) -> str:
        """What was chosen for the picture, and what was found in it."""
        scales, place = self.search.scales(image), image.georeference
        tiles = sum(len(self.search.framing.tiles(image.shape, scale)) for scale in scales)
        parts = [
            f"{image.shape[1]}x{image.shape[0]}" + (f" at {place.gsd:.3g} m a pixel" if place else ""),
            image.treatment,
            f"scale {' and '.join(f'{scale:.3g}' for scale in scales)}",
            f"{tiles:,} tiles of {self.search.framing.size} px" if tiles > 1 else "",
        ]
        counts = zip(self.card.names, found.classes.bincount().tolist(), strict=False)
        objects = ", ".join(f"{count:,} {name}" for name, count in counts if count)
        return f"{', '.join(filter(None, parts))}: {objects or 'no detections'}"

    def _put_out(self, frame: Frame, found: Detections, result: SceneResults, new: bool) -> None:
        options, picture = self.args, None
        if self._showing or (new and options.save):
            picture = result.drawn(options.show_labels, options.show_conf, options.line_width, options.show_boxes)
        if self._showing and picture is not None:
            cv2.namedWindow("rsyolo", cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO)
            cv2.imshow("rsyolo", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
            cv2.waitKey(1 if frame.number or self.tracker else 300)
        if not self.saver:
            return
        stem = self.saver.save(frame, result, picture if new and options.save else None, options, new)
        if new and options.visualize and isinstance(self.runtime, TorchRuntime):
            save_picture(Path(f"{stem}.heat.jpg"), heat_map(self.runtime, frame.image, self.search))
        if new:
            self._journal.record(frame.source, found)  # as it was before the callbacks, which will see it again
