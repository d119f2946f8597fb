"""Which scenes a prediction has finished, so that it can be resumed."""

import hashlib
import os
import zipfile
from pathlib import Path

import numpy as np
import torch

from rsyolo.engine.sources import JOURNAL, Source
from rsyolo.files import replacing
from rsyolo.scene import Detections


class Journal:
    """An entry holds a scene's detections. It counts only for the same file, model and `settings`."""

    def __init__(self, run: Path, settings: str) -> None:
        self._folder, self._settings = run / JOURNAL, settings

    def _entry(self, source: Source) -> Path:
        stat = source.content.stat()
        key = f"{source.name} {source.content.resolve()} {stat.st_size} {stat.st_mtime_ns} {self._settings}"
        return self._folder / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.npz"

    def record(self, source: Source, found: Detections) -> None:
        if source.is_file and not source.is_sequence:
            with replacing(self._entry(source)) as partial, partial.open("wb") as file:
                np.savez(file, found.boxes.numpy(), found.scores.numpy(), found.classes.numpy())

    def recall(self, source: Source) -> Detections | None:
        if not source.is_file or source.is_sequence:
            return None
        try:
            with np.load(self._entry(source)) as arrays:
                return Detections(*map(torch.from_numpy, arrays.values()))
        except (OSError, ValueError, zipfile.BadZipFile):
            return None
