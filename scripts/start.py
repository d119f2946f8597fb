"""Set up `.venv` in this checkout, and then run the demo or the tests. Needs only Python.

python scripts/start.py demo [key=value ...]
python scripts/start.py test [pytest's arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COMMANDS = {
    "demo": ["-m", "rsyolo", "demo"],
    "test": ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"],
}


def set_up() -> Path:
    """The environment's Python, with the package installed as `pyproject.toml` now describes it."""
    folder = ROOT / ".venv"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, wanted = folder / "installed.toml", (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing rsyolo and PyTorch into {folder}. The first time, this takes some minutes.", flush=True)
        venv.create(folder.resolve(), with_pip=True, symlinks=os.name != "nt")
        if subprocess.call([python, "-m", "pip", "install", "--editable", ".[dev]"], cwd=ROOT):
            sys.exit("The installation failed. pip's messages above say why.")
        stamp.write_bytes(wanted)
    return python


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("rsyolo needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    sys.exit(subprocess.call([set_up(), *COMMANDS[sys.argv[1]], *sys.argv[2:]], cwd=ROOT))
