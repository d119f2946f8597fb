"""Run folders, messages and callbacks, as stock keeps them."""

import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ultralytics.cfg import get_save_dir
from ultralytics.utils import LOGGER

from rsyolo.engine.options import Options, RunOptions

Callbacks = dict[str, list[Callable[[Any], None]]]


def run_folder(options: RunOptions, task: str, mode: str, newest: bool = False) -> Path:
    """A new folder at `project/name`, or under Ultralytics' `runs_dir`. With `newest`, the last such one again."""
    where = {key: getattr(options, key) for key in ("project", "name", "exist_ok")}
    folder = get_save_dir(SimpleNamespace(task=task, mode=mode, **where))
    if newest:
        first = get_save_dir(SimpleNamespace(task=task, mode=mode, **where | {"exist_ok": True}))
        runs = [run for run in first.parent.glob("*") if re.fullmatch(rf"{re.escape(first.name)}(-?\d+)?", run.name)]
        folder = first if options.name else max(runs, key=lambda run: run.stat().st_mtime, default=first)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Job:
    """One run of a mode. Its callbacks are called with it, and read its attributes."""

    def __init__(self, options: Options, callbacks: Callbacks | None) -> None:
        self.verbose = options.verbose
        self.callbacks = {event: list(functions) for event, functions in (callbacks or {}).items()}

    def run_callbacks(self, event: str) -> None:
        for callback in self.callbacks.get(event, []):
            callback(self)

    def say(self, message: str) -> None:
        if self.verbose:
            LOGGER.info(message)
