"""Lets stock's `yolo` command and `ultralytics.YOLO` open our models, and leaves every other model alone.

A `.pth` file calls `install` whenever Python starts, so everything here is imported as late as it can be.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any


def _takes_command(arguments: list[str]) -> bool:
    """Whether a `yolo` command line is about one of our models."""
    from pathlib import Path

    from ultralytics.utils import SETTINGS

    from rsyolo.arguments import parse_arguments
    from rsyolo.catalog import find_config, is_ours, newest_weights
    from rsyolo.errors import UserError

    words, options = parse_arguments(arguments)
    if "cfg" in options and "model" not in options:
        from rsyolo.files import read_yaml

        try:
            options = read_yaml(find_config(str(options["cfg"]), "recipes")) | options
        except UserError:
            return False
    if "model" not in options and ("resume" in words or options.get("resume") is True) and "train" in words:
        return is_ours(newest_weights(Path(SETTINGS["runs_dir"]), to_resume=True))
    if model := options.get("model") or options.get("resume"):
        return is_ours(model)
    if {"val", "predict", "track", "export"} & {*words, str(options.get("mode"))}:
        return is_ours(newest_weights(Path(SETTINGS["runs_dir"])))
    return False


def _wrap_command(module: "Any") -> None:
    from functools import wraps

    stock = module.entrypoint

    @wraps(stock)
    def entrypoint(debug: str = "") -> None:
        arguments = (debug.split(" ") if debug else sys.argv)[1:]
        if not _takes_command(arguments):
            return stock(debug)
        from rsyolo.cli import main

        if reporter := sys.modules.get("sentry_sdk"):  # `yolo` has started it, and it would upload errors and logs
            reporter.init(dsn="")

        return main(arguments)

    module.entrypoint = entrypoint


def _wrap_class(module: "Any") -> None:
    import inspect

    stock = module.YOLO

    def new(cls: type, *args: "Any", **kwargs: "Any") -> object:
        from rsyolo.catalog import is_ours

        if cls is stock and is_ours(args[0] if args else kwargs.get("model")):
            from rsyolo.engine.model import YOLO

            cls = YOLO  # A subclass of stock's, so Python goes on to call its __init__.
        return object.__new__(cls)

    new.__signature__ = inspect.signature(stock.__init__)  # type: ignore[attr-defined]
    stock.__new__ = staticmethod(new)


_WRAPPERS = {"ultralytics.cfg": _wrap_command, "ultralytics.models.yolo.model": _wrap_class}


class _Finder:
    """Finds the modules in `_WRAPPERS` as Python would, and wraps each once it has run."""

    def find_spec(self, name: str, path: "Sequence[str] | None", target: "Any" = None) -> "ModuleSpec | None":
        if name not in _WRAPPERS:
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def exec_module(module: "Any") -> None:
                run(module)
                _WRAPPERS[name](module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def install() -> None:
    """Watch for Ultralytics being imported, unless `RSYOLO_NO_HOOK=1`."""
    wanted = os.environ.get("RSYOLO_NO_HOOK", "0") in ("", "0")
    if wanted and not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
