"""Prediction: from a source to stock's `Results`, and to files."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import torch
from ultralytics.engine.results import Results
from ultralytics.utils import TQDM

from rsyolo.boxes import to_hulls
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.drawing import draw, save_picture
from rsyolo.engine.heat_map import heat_map
from rsyolo.engine.options import PredictOptions
from rsyolo.engine.runs import Callbacks, Job, run_folder
from rsyolo.engine.runtime import Runtime, TorchRuntime, plan_search
from rsyolo.engine.sources import list_sources, open_sources
from rsyolo.engine.validator import capped
from rsyolo.errors import UserError
from rsyolo.imagery import Image
from rsyolo.scene import Detections, detect_scenes

_CONF = 0.25
_TILES_FOR_A_BAR = 9


class Predictor(Job):
    """Detects in pictures of any size."""

    def __init__(
        self, runtime: Runtime, card: Card, options: PredictOptions, callbacks: Callbacks | None = None
    ) -> None:
        super().__init__(options, callbacks)
        if options.visualize and not isinstance(runtime, TorchRuntime):
            raise UserError("visualize=True needs gradients, which an ONNX file does not have. Use its checkpoint.")
        self.runtime, self.card, self.args = runtime, card, options
        self.search = plan_search(runtime, card, options, _CONF, options.batch)
        self.save_dir: Path | None = None
        self.results: list[Results] = []
        self._stems: set[str] = set()
        self._bar: Any = None

    def __call__(self, source: Any) -> Iterator[Results]:
        """One result for each picture, made as it is asked for. A missing source is reported at once."""
        items = list_sources(source)
        if self.args.save or self.args.save_txt or self.args.visualize:
            self.save_dir = run_folder(self.args, self.card.task, "predict")
        return self._results(open_sources(items), len(items))

    def _results(self, images: Iterator[Image], count: int) -> Iterator[Results]:
        self.run_callbacks("on_predict_start")
        scenes = detect_scenes(images, self.runtime, self.search, self._on_tile)
        for number in range(1, count + 1):
            self.run_callbacks("on_predict_batch_start")
            started = time.perf_counter()
            image, found = next(scenes)
            found = capped(found, self.args.max_det, image)
            milliseconds = (time.perf_counter() - started) * 1000
            self.results = [self._result(image, found, milliseconds)]
            self.run_callbacks("on_predict_postprocess_end")
            if self.save_dir:
                self._save(self.save_dir, image, found)
            self.say(f"image {number}/{count} {image.path}: {self._summary(image, found)}, {milliseconds:.0f} ms")
            self.run_callbacks("on_predict_batch_end")
            yield self.results[0]
        if self.save_dir:
            self.say(f"Results saved to {self.save_dir}")
        self.run_callbacks("on_predict_end")

    def _on_tile(self, done: int, total: int) -> None:
        if total < _TILES_FOR_A_BAR or not self.verbose:
            return
        if done == 1:
            self._bar = TQDM(total=total, desc="Tiles")
        self._bar.update(1)
        if done == total:
            self._bar.close()

    def _summary(self, image: Image, found: Detections) -> str:
        framing = self.search.framing
        scale = framing.scale(image.shape)
        tiles = len(framing.tiles(image.shape, scale))
        how = f"{tiles} tiles of {framing.size} px" if tiles > 1 else "whole"
        counts = zip(self.card.names, found.classes.bincount().tolist(), strict=False)
        objects = ", ".join(f"{count} {name}" for name, count in counts if count)
        nothing = f"nothing above conf={self.search.conf:g}"
        return f"{image.shape[1]}x{image.shape[0]}, {how} at scale {scale:.3g}: {objects or nothing}"

    def _result(self, image: Image, found: Detections, milliseconds: float) -> Results:
        geometry = found.boxes if self.card.oriented else to_hulls(found.boxes)
        rows = torch.cat([geometry, found.scores[:, None], found.classes[:, None].float()], 1)
        result = Results(
            cv2.cvtColor(image.read(), cv2.COLOR_RGB2BGR),
            image.path,
            dict(enumerate(self.card.names)),
            speed={"preprocess": 0.0, "inference": milliseconds, "postprocess": 0.0},
            **{"obb" if self.card.oriented else "boxes": rows},
        )
        result.save_dir = self.save_dir and str(self.save_dir)
        return result

    def _save(self, folder: Path, image: Image, found: Detections) -> None:
        # Pictures of one name, from different folders or formats, must not overwrite each other.
        stem = name = Path(image.path).stem
        copies = 1
        while stem.casefold() in self._stems:
            copies += 1
            stem = f"{name}-{copies}"
        self._stems.add(stem.casefold())
        options = self.args
        if options.save:
            picture = draw(
                image, found.annotation(), self.card.names, options.show_labels, options.show_conf, options.line_width
            )
            target = folder / f"{stem}.jpg"
            # With `project`, `name` and `exist_ok`, the run's folder can be the source's own.
            if target.exists() and Path(image.path).exists() and target.parent.samefile(Path(image.path).parent):
                target = folder / f"{stem}.detections.jpg"
            save_picture(target, picture)
        if options.visualize and isinstance(self.runtime, TorchRuntime):
            save_picture(folder / f"{stem}.heat.jpg", heat_map(self.runtime, image, self.search))
        if options.save_txt:
            labels = folder / "labels" / f"{stem}.txt"
            labels.unlink(missing_ok=True)  # stock appends
            self.results[0].save_txt(labels, options.save_conf)
