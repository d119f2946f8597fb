"""Reading and writing files, with errors that name the file."""

import codecs
import json
import os
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import Any, TypeVar
from xml.etree import ElementTree

import yaml
from pydantic import BaseModel, ValidationError

from rsyolo.errors import UserError, suggestion

Schema = TypeVar("Schema", bound=BaseModel)
# In bytes. A COCO or GeoJSON file holds a whole dataset, and a YAML only describes one.
MOST_JSON, MOST_TEXT, MOST_YAML = 2 << 30, 256 << 20, 4 << 20
DEEPEST_YAML, MOST_YAML_VALUES = 32, 1_000_000
# Windows cannot replace a file while another program, such as a virus scanner, reads it. Seconds between tries:
_PATIENCE = (0.05, 0.2, 0.5, 1, 2, 4)


@contextmanager
def _reading(path: Path, hint: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, LookupError, AttributeError, yaml.YAMLError, ElementTree.ParseError, RecursionError) as error:
        raise UserError(f"{path}: cannot be parsed: {' '.join(str(error).split())}.{hint}") from None


def read_bytes(path: Path, most: int = MOST_TEXT) -> bytes:
    with _reading(path):
        if (about := path.stat()).st_size > most:
            raise UserError(f"{path}: it has {about.st_size >> 20:,} MB, and the limit is {most >> 20:,}. Split it.")
        if not (S_ISREG(about.st_mode) or S_ISDIR(about.st_mode)):  # a device or a pipe may never end
            raise UserError(f"{path}: this is not an ordinary file.")
        return path.read_bytes()


def read_text(path: Path) -> str:
    with _reading(path):
        return read_bytes(path).decode("utf-8-sig")


def read_json(path: Path) -> Any:
    with _reading(path):
        return json.loads(read_bytes(path, MOST_JSON))


def read_xml(path: Path) -> ElementTree.Element:
    """The root element. This parser fetches no external entity, and limits the growth of internal ones."""
    with _reading(path, " If it is not in UTF-8, save it as that."):
        return ElementTree.fromstring(read_bytes(path).removeprefix(codecs.BOM_UTF8).lstrip())


def _check_extent(content: Any, path: Path) -> None:
    """With aliases, a few lines of YAML can stand for billions of values, or for a list that holds itself."""
    level, count = [content], 0
    for _ in range(DEEPEST_YAML + 1):
        groups = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if (count := count + sum(map(len, groups))) > MOST_YAML_VALUES:
            raise UserError(f"{path}: it stands for more than {MOST_YAML_VALUES:,} values.")
        if not (level := [item for group in groups for item in group]):
            return
    raise UserError(f"{path}: it is nested more than {DEEPEST_YAML} deep.")


class _Loader(yaml.SafeLoader):
    def fetch_flow_collection_start(self, kind: type) -> None:
        """The scanner's time grows as the square of the brackets that are open."""
        if self.flow_level > DEEPEST_YAML:
            raise ValueError(f"it is nested more than {DEEPEST_YAML} deep")
        super().fetch_flow_collection_start(kind)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merges (`<<`) copy their entries, so they must be stopped while the file is still being read."""
        super().flatten_mapping(node)
        if len(node.value) > MOST_YAML_VALUES // 10:
            raise ValueError(f"a mapping has more than {MOST_YAML_VALUES // 10:,} entries")


def read_yaml(path: Path) -> dict[str, Any]:
    with _reading(path):
        content = yaml.load(read_bytes(path, MOST_YAML), _Loader)
    if not isinstance(content, dict):
        raise UserError(f"{path}: expected lines of `key: value`.")
    _check_extent(content, path)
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
            os.fsync(written.fileno())
        for wait in _PATIENCE if os.name == "nt" else ():
            try:
                partial.replace(path)
                return
            except PermissionError:
                time.sleep(wait)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """What `replacing` left in a folder when its process was killed."""
    for partial in folder.glob(f".{'[0-9a-f]' * 12}.partial*"):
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
