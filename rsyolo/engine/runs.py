"""Run folders, messages and callbacks, as stock keeps them."""

import re
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ultralytics.cfg import get_save_dir
from ultralytics.utils import LOGGER
from ultralytics.utils.files import increment_path

from rsyolo.engine import world
from rsyolo.engine.options import Options, RunOptions

Callbacks = dict[str, list[Callable[[Any], None]]]


def run_folder(options: RunOptions, task: str, mode: str, newest: bool = False) -> Path:
    """A new folder at `project/name`, or under Ultralytics' `runs_dir`. With `newest`, the last such one again."""
    first = get_save_dir(
        SimpleNamespace(task=task, mode=mode, project=options.project, name=options.name, exist_ok=True)
    )
    folder = increment_path(first, options.exist_ok)
    if newest:
        runs = [run for run in first.parent.glob("*") if re.fullmatch(rf"{re.escape(first.name)}(-?\d+)?", run.name)]
        folder = first if options.name else max(runs, key=lambda run: run.stat().st_mtime, default=first)
    try:
        folder.mkdir(parents=True, exist_ok=newest or options.exist_ok)
    except FileExistsError:
        if not folder.is_dir():
            raise
        return run_folder(options, task, mode)  # another run has just taken that name
    return folder


def shared_folder(options: RunOptions, task: str, mode: str, newest: bool = False) -> Path:
    """One `run_folder` for all processes."""
    return world.from_leader(lambda: run_folder(options, task, mode, newest))


class Job:
    """One run of a mode. Its callbacks are called with it, and read its attributes."""

    def __init__(self, options: Options, callbacks: Callbacks | None) -> None:
        self.verbose = options.verbose and world.leads()
        self.callbacks = {event: list(functions) for event, functions in (callbacks or {}).items()}

    def run_callbacks(self, event: str) -> None:
        for callback in self.callbacks.get(event, []):
            callback(self)

    def say(self, message: str) -> None:
        if self.verbose:
            LOGGER.info(message)
