"""The folder of a prediction's run, which later calls of the same model can go on filling."""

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


def _persists(options: PredictOptions) -> bool:
    return getattr(options, "persist", False)


def _owner(source: Source) -> object:
    return source.content.resolve() if source.is_file else object()


class Saver:
    def __init__(self, folder: Path, card: Card, options: PredictOptions) -> None:
        self.folder, self.options = folder, options
        self.outputs = Outputs(folder, options.save_as, card)
        self._owners: dict[str, object] = {}
        self._repeats: Counter[str] = Counter()
        self._videos: dict[str, VideoFile] = {}
        self._frames = 0

    def goes_on(self, card: Card, options: PredictOptions, sources: list[Source]) -> bool:
        """Whether a call belongs here too. Naming the folder again asks for a new one, and so does repeating a file."""
        before, now = ((type(one), one.project, one.name, one.save_as) for one in (self.options, options))
        repeats = any(self._owners.get(source.name.casefold()) == _owner(source) for source in sources)
        wanted = options.exist_ok or _persists(options) or not (options.project or options.name or repeats)
        if same := before == now and card == self.outputs.card and wanted and not options.resume:
            self.options = options
        return same and self.folder.is_dir()

    def named(self, source: Source) -> Source:
        """`source` under a name that no other has had here. A file that comes again keeps its own."""
        if _persists(self.options) and isinstance(source.content, np.ndarray):
            return replace(source, name="frames")
        name, key, owner = source.name, source.name.casefold(), _owner(source)
        while self._owners.setdefault(name.casefold(), owner) != owner:
            self._repeats[key] += 1
            name = f"{source.name}-{self._repeats[key] + 1}"
        return replace(source, name=name)

    def save(self, frame: Frame, result: SceneResults, picture: np.ndarray | None, new: bool) -> Path:
        """Gives the path of the frame's own files, without a suffix. Unless it is `new`, they are there already."""
        options, source, number = self.options, frame.source, frame.number
        if _persists(options) and isinstance(source.content, np.ndarray):  # a video that comes one frame a call
            number = self._frames = self._frames + 1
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
            result.save_crop(self.folder / "crops", f"{stem}.jpg")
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
