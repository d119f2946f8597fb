"""Reading and writing files, with errors that name the file."""

import json
import re
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import fsync
from pathlib import Path
from typing import Any, TypeVar
from xml.etree import ElementTree

import yaml
from pydantic import BaseModel, ValidationError

from rsyolo.errors import UserError, suggestion

Schema = TypeVar("Schema", bound=BaseModel)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, LookupError, yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        raise UserError(f"{path}: cannot be parsed: {' '.join(str(error).split())}") from None


def read_text(path: Path) -> str:
    with _reading(path):
        return path.read_bytes().decode("utf-8-sig")


def read_json(path: Path) -> Any:
    with _reading(path):
        return json.loads(path.read_bytes())


def read_xml(path: Path) -> ElementTree.Element:
    """The root element. This parser fetches no external entity, and limits the growth of internal ones."""
    with _reading(path):
        return ElementTree.fromstring(path.read_bytes().lstrip())


def read_yaml(path: Path) -> dict[str, Any]:
    with _reading(path):
        content = yaml.safe_load(path.read_bytes())
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of `key: value`.")
    return content


def validated(schema: type[Schema], content: Any, origin: str | Path) -> Schema:
    """`content` as an instance of `schema`, or an error that names `origin` and the first bad key."""
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        # A union reports once per alternative, and the one that got deepest is the one that was meant.
        top = error.errors()[0]["loc"][:1]
        fault = max((e for e in error.errors() if e["loc"][:1] == top), key=lambda e: len(e["loc"]))
        key = ".".join(str(part) for part in fault["loc"] if re.fullmatch(r"[a-z0-9_]+", str(part)))
        key = re.sub(r"\.(int|float|str|bool)$", "", key)
        if fault["type"] == "missing":
            raise UserError(f'{origin}: "{key}" is missing.') from None
        if fault["type"] == "extra_forbidden":
            raise UserError(f'{origin}: unknown key "{key}".{suggestion(key, schema.model_fields)}') from None
        raise UserError(f"{origin}: {key}={fault['input']!r:.60} is not valid. {fault['msg']}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` only once it has been written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def safe_name(name: str) -> str:
    """`name` as one harmless part of a file name on any system."""
    return re.sub(r'^\.|[\\/:*?"<>|\x00-\x1f]', "_", name)


def unique_names(stems: list[str]) -> list[str]:
    """Safe file names that differ even where letter case does not count. A repeat gets `-2`, `-3` and so on."""
    stems = [safe_name(stem) for stem in stems]
    own, copies, names = {stem.casefold() for stem in stems}, Counter[str](), []
    for stem in stems:
        key = stem.casefold()
        copies[key] += 1
        while copies[key] > 1 and f"{key}-{copies[key]}" in own:
            copies[key] += 1
        names.append(stem if copies[key] == 1 else f"{stem}-{copies[key]}")
    return names
