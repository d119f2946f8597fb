"""Prediction: from a source to `Results`, and to files."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
from ultralytics.utils import LOGGER, TQDM

from rsyolo.drawing import draw, save_picture
from rsyolo.engine import world
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.heat_map import heat_map
from rsyolo.engine.journal import Journal
from rsyolo.engine.options import PredictOptions
from rsyolo.engine.outputs import Outputs, output_stem
from rsyolo.engine.results import SceneResults
from rsyolo.engine.runs import Callbacks, Job, run_folder, shared_folder
from rsyolo.engine.runtime import CONF, Runtime, TorchRuntime, plan_search
from rsyolo.engine.sources import Frame, list_sources, open_source
from rsyolo.engine.validator import capped
from rsyolo.errors import UserError
from rsyolo.files import replacing
from rsyolo.imagery import Image
from rsyolo.scene import Detections, detect_scenes

_TILES_FOR_A_BAR = 9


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
        self._settings = (
            f"{identity} {options.model_dump_json(exclude={'resume', 'verbose', 'device', 'batch', 'exist_ok'})}"
        )
        self.save_dir: Path | None = None
        self.results: list[SceneResults] = []
        self.failures: list[UserError] = []
        self._bar: Any = None
        self._videos: dict[str, Any] = {}

    def __call__(self, source: Any) -> Iterator[SceneResults]:
        """One result for each picture or frame, made as it is asked for. A missing source is reported at once."""
        options, self._sources = self.args, list_sources(source, self.radiometry)
        if any(source.is_sequence and not source.is_file for source in self._sources):
            self.search = replace(self.search, live=options.batch is None)
        self._alone = len(self._sources) == 1
        # Under torchrun, a call that names no folder is this process's own business.
        self._shared = isinstance(source, str | Path) and not self._alone and world.joined()
        if any((options.save, options.save_txt, options.save_crop, options.save_as, options.visualize, options.resume)):
            make, mode = shared_folder if self._shared else run_folder, "track" if self.tracker else "predict"
            self.save_dir = make(options, self.card.task, mode, newest=options.resume)
            self._outputs = Outputs(self.save_dir, options.save_as, self.card)
            self._journal = Journal(self.save_dir, self._settings)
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
        try:
            for frame, found, new in self._detections():
                self.run_callbacks("on_predict_batch_start")
                milliseconds = (time.perf_counter() - started) * 1000
                self.results = [SceneResults(frame.image, found, self.card.names, self.card.oriented, milliseconds)]
                if self.tracker:
                    if frame.source is not latest and not getattr(self.args, "persist", False):
                        self.tracker.reset()
                    self.results, latest = [self.tracker(self.results[0])], frame.source
                    found = self.results[0].detections()
                self.run_callbacks("on_predict_postprocess_end")
                if self.save_dir:
                    self._save(self.save_dir, frame, found, new)
                where = frame.source.path + (f" frame {frame.number}" if frame.number else "")
                took = f"{milliseconds:.0f} ms" if new else "done before"
                self.say(f"{where}: {self._summary(frame.image, found)}, {took}")
                counts.update(frames=1, objects=len(found))
                frame.image.close()
                self.run_callbacks("on_predict_batch_end")
                yield self.results[0]
                started = time.perf_counter()
        finally:
            for video in self._videos.values():
                video.release()
        if self.save_dir and self._shared:
            everyone = world.from_each(lambda: (self._outputs.kept, counts, self.failures))
            self._outputs.kept = dict(sorted(item for kept, _, _ in everyone for item in kept.items()))
            counts = sum((own for _, own, _ in everyone), Counter())
            self.failures = [failure for _, _, own in everyone for failure in own]
        if self.failures and not counts["frames"]:
            raise UserError(f"None of the {len(self.failures)} sources could be read. {self.failures[0]}")
        if not counts["objects"]:
            self.say(
                f"Nothing was found at conf={self.search.conf:g}. Try a lower conf=, other sizes with zooms=[0.5,1,2], "
                f"or other bands= if the colours look wrong. This model knows only: {', '.join(self.card.names)}."
            )
        if self.save_dir and (world.leads() or not self._shared):
            self._outputs.finish()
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

    def _save(self, folder: Path, frame: Frame, found: Detections, new: bool) -> None:
        options, source, image, objects = self.args, frame.source, frame.image, found.annotation()
        self.results[0].save_dir = str(folder)
        ids = self.results[0].track_ids()
        self._outputs.add(source.name, image, objects, frame.number, new, ids)
        if not new:
            return
        name = output_stem(folder, image, source.name)
        stem = f"{name}_{frame.number}" if frame.number else name
        if options.save:
            picture = draw(
                image, objects, self.card.names, options.show_labels, options.show_conf, options.line_width, ids=ids
            )
            if frame.number:
                if source.name not in self._videos:
                    file, codec = folder / f"{name}.mp4", cv2.VideoWriter.fourcc(*"mp4v")
                    self._videos[source.name] = cv2.VideoWriter(str(file), codec, frame.fps, picture.shape[1::-1])
                self._videos[source.name].write(cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))
            else:
                save_picture(folder / f"{name}.jpg", picture)
        if options.visualize and isinstance(self.runtime, TorchRuntime):
            save_picture(folder / f"{stem}.heat.jpg", heat_map(self.runtime, image, self.search))
        if options.save_crop:
            self.results[0].save_crop(folder / "crops", f"{stem}.jpg")
        if options.save_txt and "yolo" not in (options.save_as or ()):
            labels = folder / "labels" / f"{stem}.txt"
            if len(found):
                with replacing(labels) as partial:
                    self.results[0].save_txt(partial, options.save_conf)
            else:  # as in stock, no detections make no file
                labels.unlink(missing_ok=True)
        self._journal.record(source, found)
