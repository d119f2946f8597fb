"""`plugins=`: Python files that register a user's own modules. Only a file that the user names is ever run."""

import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from rsyolo.errors import UserError

Plugins = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
_loaded: list[Path] = []


def loaded_plugins() -> list[Path]:
    return list(_loaded)


def load_plugins(given: Plugins) -> None:
    """Run each file, unless it has been run. An error inside one keeps its traceback, which its author needs."""
    if isinstance(given, str) and not Path(given).exists():
        given = [name.strip() for name in given.strip("[]").split(",")]
    for name in [given] if isinstance(given, str | os.PathLike) else given or ():
        path = Path(name).expanduser().resolve()
        if path in _loaded:
            continue
        spec = importlib.util.spec_from_file_location(f"rsyolo_plugin_{path.stem}", path)
        if not path.is_file() or not spec or not spec.loader:
            raise UserError(f"plugins={name}: expected a Python file.")
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        _loaded.append(path)
