"""Where a dataset's pictures and label files are on disk."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from ultralytics.utils import SETTINGS

from rsyolo.catalog import CFG
from rsyolo.data.spec import DatasetSpec, Part
from rsyolo.errors import UserError
from rsyolo.files import read_text
from rsyolo.imagery import SUFFIXES, list_files

_HEADER = re.compile(r"((image|img|picture|file|name|path|id)s?[ _-]?)+", re.IGNORECASE)


def _lines(path: Path) -> list[str]:
    lines = (line.strip().strip('"').replace("\\", "/") for line in read_text(path).splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _choices(paths: str | list[str] | None) -> list[str]:
    return [paths] if isinstance(paths, str) else paths or []


def is_namesakes(mention: Path, picture: Path) -> bool:
    """Whether the folder in `mention` shows it to be about another picture of the same name, beside this one's."""
    folder = mention.parent.name
    return folder not in ("", picture.parent.name) and (picture.parent.parent / folder / picture.name).exists()


class Layout:
    """The folders that a dataset YAML names."""

    def __init__(self, spec: DatasetSpec, file: Path) -> None:
        self.spec, self.file = spec, file
        given = Path((spec.path or ".").replace("\\", "/")).expanduser()
        shared = Path(SETTINGS["datasets_dir"]) / given
        places = [given, shared] if file.is_relative_to(CFG) else [file.parent / given, given, shared]
        self.root = next((place for place in places if place.is_dir()), shared).absolute()

    def _missing(self, path: Path) -> UserError:
        parts = [part for split in ("train", "val") for part in self.spec.parts(split)]
        expected = dict.fromkeys(
            name for part in parts for name in [*_choices(part.images), *_choices(part.labels)[:1]]
        )
        source = f"Get the dataset from {self.spec.homepage}\n" if self.spec.homepage else ""
        return UserError(
            f"{self.file.name}: {path} does not exist.\n{source}It expects these in {self.root}:\n"
            + "".join(f"  {name}\n" for name in expected)
            + "If they are elsewhere, run `yolo settings datasets_dir=PARENT`, or set `path` in a copy of the file."
        )

    def find(self, names: str | list[str]) -> Path:
        """The first of `names` that exists under the root."""
        choices = [name.replace("\\", "/") for name in _choices(names)]
        # Roboflow writes `../train/images` for a folder that lies beside the YAML, and stock accepts that.
        paths = [self.root / Path(name).expanduser() for name in choices + [c.removeprefix("../") for c in choices]]
        if found := next((path for path in paths if path.exists()), None):
            return found
        raise self._missing(paths[0])

    def has_pictures(self, part: Part) -> bool:
        try:
            return bool(self.pictures(part)) and (not part.names or self.find(part.names).exists())
        except UserError:
            return False

    def pictures(self, part: Part) -> list[Path]:
        """All the pictures that `images` holds or lists."""
        if not part.images:
            raise UserError(f'{self.file}: a split needs "images".')
        source = self.find(part.images)
        if source.is_dir():
            paths = list_files(source, SUFFIXES)
        elif source.suffix.lower() in SUFFIXES:
            paths = [source]
        else:
            paths = [(source.parent if line.startswith("./") else self.root) / line for line in _lines(source)]
            paths = paths[1:] if paths and _HEADER.fullmatch(paths[0].name) else paths
        if not paths:
            raise UserError(f"{source}: no pictures here. These kinds are read: {' '.join(SUFFIXES)}.")
        return paths if source.is_dir() else list(dict.fromkeys(paths))

    def picked(self, part: Part, paths: list[Path]) -> list[Path]:
        """Those of `paths` that the part's `list` names, if it has one."""
        if not part.names:
            return paths
        listing, index = self.find(part.names), NameIndex(paths)
        names = _lines(listing)
        has_header = bool(names) and bool(_HEADER.fullmatch(names[0])) and not index.named(names[0])
        return list(dict.fromkeys(index.require(name, listing) for name in names[has_header:]))

    def label_files(self, part: Part, pictures: list[Path], suffix: str) -> tuple[list[Path | None], list[Path]]:
        """Each picture's label file, if it has one, and the label files that are no picture's.

        They are anywhere under the part's `labels`. Without that, as in stock, they are in the picture's folder
        with its last `images` changed to `labels`.
        """
        if part.labels:
            source = self.find(part.labels)
            every = list_files(source, (suffix,)) if source.is_dir() else [source]
            index = NameIndex(every)
            files = [index.matching(picture) for picture in pictures]
            files = [
                file if file and not is_namesakes(file, p) else None for file, p in zip(files, pictures, strict=True)
            ]
        else:
            indices, every, files = {}, [], []
            for picture in pictures:
                if (folder := os.path.dirname(picture)) not in indices:  # noqa: PTH120
                    head, found, tail = f"{picture.parent.as_posix()}/".rpartition("/images/")
                    own = list_files(Path(f"{head}/labels/{tail}" if found else folder), (suffix,), deep=False)
                    indices[folder] = NameIndex(own)
                    every += own
                files.append(indices[folder].matching(picture))
        owners: dict[str, Path] = {}
        for picture, file in zip(pictures, files, strict=True):
            if file and (other := owners.setdefault(str(file), picture)) is not picture:
                raise UserError(f"{file} could belong to either {other} or {picture}. Rename one of them.")
        return files, [file for file in every if str(file) not in owners and file.name != "classes.txt"]


class NameIndex:
    """Files by the `key` of their name without its suffix. Folders tell apart files of one name."""

    def __init__(self, paths: list[Path], key: Callable[[str], str] = str.casefold) -> None:
        self._by_stem, self._key = defaultdict(list), key
        for path in paths:
            self._by_stem[key(path.stem)].append(path)

    def matching(self, wanted: Path) -> Path | None:
        """The file with the stem of `wanted`; of several, the one whose path agrees with it best."""
        paths = self._by_stem.get(self._key(wanted.stem), [])
        if len(paths) < 2:
            return paths[0] if paths else None

        def agreement(path: Path) -> tuple[bool, int, bool]:
            folders = zip(path.parts[-2::-1], wanted.parts[-2::-1], strict=False)
            return path.stem == wanted.stem, sum(a == b for a, b in folders), path.name == wanted.name

        best, second = sorted(paths, key=agreement, reverse=True)[:2]
        if agreement(best) == agreement(second):
            raise UserError(f'"{wanted}" could mean either {best} or {second}. Rename one of them.')
        return best

    def named(self, name: str) -> Path | None:
        """The picture called `name`, with or without its suffix."""
        return self.matching(Path(name if name.lower().endswith(SUFFIXES) else f"{name}._"))

    def require(self, name: str, origin: str | Path | None, among: str = "the images") -> Path:
        if found := self.named(name):
            return found
        raise UserError(f'{origin}: the picture "{name}" is not in {among}.')
