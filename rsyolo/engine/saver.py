"""The folder of a prediction's run. A loop that passes one picture a call goes on filling the same one."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from rsyolo.drawing import save_picture
from rsyolo.engine.checkpoint import Card
from rsyolo.engine.options import PredictOptions
from rsyolo.engine.outputs import Outputs, output_stem
from rsyolo.engine.results import SceneResults
from rsyolo.engine.sources import Frame, Source
from rsyolo.files import replacing
from rsyolo.imagery.video import VideoFile


class Saver:
    """Saves the results of `sources` under `options`, and then of each call that `continues` that one."""

    def __init__(self, folder: Path, card: Card, options: PredictOptions, sources: list[Source]) -> None:
        self.folder, self.outputs = folder, Outputs(folder, options.save_as, card)
        self._loop = self._loop_of(options, sources)
        self._files: set[Path] = set()
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._videos: dict[str, VideoFile] = {}
        self._frames = 0

    @staticmethod
    def _loop_of(options: PredictOptions, sources: list[Source]) -> tuple | None:
        """What the calls of a loop have in common, if this can be one of them."""
        one_picture = len(sources) == 1 and not sources[0].is_sequence and not options.resume
        return (type(options), options.project, options.name, options.save_as) if one_picture else None

    def continues(self, card: Card, options: PredictOptions, sources: list[Source]) -> bool:
        """As in stock, naming the folder again asks for a new one. So does a file that it already holds."""
        if not self._loop or self._loop != self._loop_of(options, sources) or card != self.outputs.card:
            return False
        anew = options.project or options.name or (sources[0].is_file and sources[0].content.resolve() in self._files)
        return self.folder.is_dir() and (options.exist_ok or options.persists or not anew)

    def named(self, source: Source, options: PredictOptions) -> Source:
        """`source` under a name that no earlier call has used, unless `exist_ok` allows its results to be replaced."""
        if not self._loop:
            return source
        if options.persists and isinstance(source.content, np.ndarray):
            self._frames += 1
            return replace(source, name="frames", number=self._frames)
        name, key = source.name, source.name.casefold()
        while name.casefold() in self._taken and (options.persists or not options.exist_ok):
            self._repeats[key] += 1
            name = f"{source.name}-{self._repeats[key] + 1}"
        self._taken.add(name.casefold())
        if source.is_file:
            self._files.add(source.content.resolve())
        return replace(source, name=name)

    def save(
        self, frame: Frame, result: SceneResults, picture: np.ndarray | None, options: PredictOptions, new: bool
    ) -> Path:
        """Gives the path of the frame's own files, without a suffix. Unless it is `new`, they are there already."""
        source, number = frame.source, frame.number or frame.source.number
        result.save_dir = str(self.folder)
        self.outputs.add(source.name, frame.image, result.annotation(), number, new, result.track_ids())
        name = output_stem(self.folder, frame.image, source.name)
        stem = f"{name}_{number}" if number else name
        if picture is not None and frame.number:
            if name not in self._videos:
                self._videos[name] = VideoFile(self.folder / f"{name}.mp4", frame.fps, picture.shape)
            self._videos[name].write(picture)
        elif picture is not None:
            save_picture(self.folder / f"{stem}.jpg", picture)
        if new and options.save_crop:
            result.write_crops(self.folder / "crops", stem)
        if new and options.save_txt and "yolo" not in (options.save_as or ()):
            labels = self.folder / "labels" / f"{stem}.txt"
            if len(result):
                with replacing(labels) as partial:
                    result.save_txt(partial, options.save_conf)
            else:  # as in stock, no detections make no file
                labels.unlink(missing_ok=True)
        return self.folder / stem

    def close_videos(self) -> None:
        with ExitStack() as stack:
            while self._videos:
                stack.callback(self._videos.popitem()[1].close)
