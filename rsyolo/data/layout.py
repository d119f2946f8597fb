"""Where a dataset's pictures and label files are on disk."""

from collections import defaultdict
from pathlib import Path

from ultralytics.utils import SETTINGS

from rsyolo.catalog import CFG
from rsyolo.data.spec import DatasetSpec, Part
from rsyolo.errors import UserError
from rsyolo.files import read_text
from rsyolo.imagery import SUFFIXES, list_files


def _lines(path: Path) -> list[str]:
    lines = (line.strip().strip('"').replace("\\", "/") for line in read_text(path).splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _choices(paths: str | list[str] | None) -> list[str]:
    return [paths] if isinstance(paths, str) else paths or []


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
        expected = dict.fromkeys(name for part in parts for name in [part.images, *_choices(part.labels)[:1]])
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

    def pictures(self, part: Part) -> list[Path]:
        """All the pictures that `images` holds or lists."""
        source = self.find(part.images)
        if source.is_dir():
            paths = list_files(source, SUFFIXES)
        elif source.suffix.lower() in SUFFIXES:
            paths = [source]
        else:
            paths = [(source.parent if line.startswith("./") else self.root) / line for line in _lines(source)]
        if not paths:
            raise UserError(f"{source}: no pictures here. These kinds are read: {' '.join(SUFFIXES)}.")
        return paths

    def picked(self, part: Part, paths: list[Path]) -> list[Path]:
        """Those of `paths` that the part's `list` names, if it has one."""
        if not part.names:
            return paths
        listing, index = self.find(part.names), NameIndex(paths)
        return list(dict.fromkeys(index.require(name, listing) for name in _lines(listing)))

    def label_folders(self, part: Part, pictures: list[Path]) -> list[Path]:
        """The part's `labels`, or as in stock, each picture's folder with its last `images` changed to `labels`."""
        if part.labels:
            return [self.find(part.labels)] * len(pictures)
        beside = {}
        for folder in {picture.parent for picture in pictures}:
            head, found, tail = f"{folder.as_posix()}/".rpartition("/images/")
            beside[folder] = Path(f"{head}/labels/{tail}") if found else folder
        return [beside[picture.parent] for picture in pictures]


class NameIndex:
    """Files by name without suffix, in any letter case. Folders tell apart files of one name."""

    def __init__(self, paths: list[Path]) -> None:
        self._by_stem = defaultdict(list)
        for path in paths:
            self._by_stem[path.stem.casefold()].append(path)

    def matching(self, wanted: Path) -> Path | None:
        """The file with the stem of `wanted`; of several, the one whose path agrees with it best."""
        paths = self._by_stem.get(wanted.stem.casefold(), [])
        if len(paths) < 2:
            return next(iter(paths), None)

        def agreement(path: Path) -> tuple[bool, int, bool]:
            folders = zip(path.parts[-2::-1], wanted.parts[-2::-1], strict=False)
            return path.stem == wanted.stem, sum(a == b for a, b in folders), path.name == wanted.name

        best, second = sorted(paths, key=agreement, reverse=True)[:2]
        if agreement(best) == agreement(second):
            raise UserError(f'"{wanted}" could mean either {best} or {second}. Rename one of them.')
        return best

    def require(self, name: str, origin: Path) -> Path:
        """The picture that `origin` calls `name`, with or without its suffix."""
        if found := self.matching(Path(name if name.lower().endswith(SUFFIXES) else f"{name}._")):
            return found
        raise UserError(f'{origin} names the picture "{name}", which is not among the images.')
