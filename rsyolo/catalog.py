"""Finding model, dataset and recipe files, and telling our models from stock's. Standard library only."""

import os
import re
import zipfile
from pathlib import Path

from rsyolo.errors import UserError, suggestion

_PACKAGE = Path(__file__).parent
# A wheel holds cfg/ inside the package; a checkout holds it beside the package.
CFG = _PACKAGE / "cfg" if (_PACKAGE / "cfg").is_dir() else _PACKAGE.parent / "cfg"
YAML_SUFFIXES = (".yaml", ".yml")
# The first key of a checkpoint and the last metadata key of an ONNX file. Its value is the format version.
MARKER = "rsyolo_format"
_LONGEST_METADATA = 1 << 26  # bytes
# How the name of each kind of export ends.
EXPORTS = {"onnx": ".onnx", "torchscript": ".torchscript", "openvino": "_openvino_model", "engine": ".engine"}


def _find(name: Path, kind: str) -> Path | None:
    if name.is_file():
        return name
    shipped = CFG / kind / name.name
    return shipped if name.parent in (Path(), Path("cfg", kind)) and shipped.is_file() else None


def _not_found(name: str | Path, kind: str) -> UserError:
    shipped = sorted(path.name for path in (CFG / kind).glob("*.yaml"))
    hint = suggestion(Path(name).name, shipped) or f" The {kind} that come with rsyolo: {', '.join(shipped)}."
    return UserError(f"{name}: no such file.{hint}")


def find_config(name: str | Path, kind: str) -> Path:
    """The file at `name`, or else the one of that name among our "datasets" or "recipes"."""
    if found := _find(Path(name).expanduser(), kind):
        return found
    raise _not_found(name, kind)


def find_model(name: str | Path) -> tuple[Path, str | None]:
    """The model YAML that `name` means, and the scale that its suffix picks, as in `rs-retina-obb-n.yaml`."""
    path = Path(name).expanduser()
    family, _, scale = path.stem.rpartition("-")
    suffix = scale if family and len(scale) == 1 else None
    if found := _find(path, "models") or (suffix and _find(path.with_stem(family), "models")):
        return found, suffix
    raise _not_found(name, "models")


def export_format(path: Path) -> str | None:
    return next((name for name, ending in EXPORTS.items() if path.name.lower().endswith(ending)), None)


def embedded_metadata(path: Path) -> bytes:
    """The JSON that stock's layout puts inside a TorchScript archive, or before a TensorRT engine."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            configs = [name for name in archive.namelist() if name.endswith("/extra/config.txt")]
            return archive.open(configs[0]).read(_LONGEST_METADATA) if configs else b""
    with path.open("rb") as file:
        return file.read(min(int.from_bytes(file.read(4), "little"), _LONGEST_METADATA))


def is_ours(model: object) -> bool:
    """Whether `model` names a YAML with the key `rsyolo`, our checkpoint, or a file that we exported."""
    if not isinstance(model, str | os.PathLike):
        return False
    try:
        path = Path(model).expanduser()
        suffix = path.suffix.lower()
        if suffix in YAML_SUFFIXES:
            key = rb"^(\xef\xbb\xbf)?[\"']?rsyolo[\"']?\s*:"
            with find_model(path)[0].open("rb") as file:
                return bool(re.search(key, file.read(_LONGEST_METADATA), re.MULTILINE))
        if suffix == ".pt":
            with zipfile.ZipFile(path) as archive:
                pickles = [name for name in archive.namelist() if name.endswith("/data.pkl")]
                return bool(pickles) and MARKER.encode() in archive.open(pickles[0]).read(64)
        if suffix == ".onnx":
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - 65536))
                return MARKER.encode() in file.read()
        if suffix in (".torchscript", ".engine"):
            return MARKER.encode() in embedded_metadata(path)
        if export_format(path) == "openvino":
            return MARKER.encode() in (path / "metadata.yaml").read_bytes()
    except (OSError, RuntimeError, ValueError, UserError, zipfile.BadZipFile):
        pass  # What cannot be read is not shown to be ours, so stock reports it in its own words.
    return False


def newest_weights(runs: Path, to_resume: bool = False) -> Path | None:
    """The `best.pt` most recently written under `runs`, or the `last.pt`."""
    return max(
        runs.glob(f"**/weights/{'last' if to_resume else 'best'}.pt"),
        key=lambda path: path.stat().st_mtime,
        default=None,
    )
