"""Running programs as a user does."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def run(program, *arguments, cwd, **environment):
    """A program of this environment. A variable that is None is removed."""
    command = [shutil.which(program, path=Path(sys.executable).parent), *map(str, arguments)]
    merged = os.environ | {"PYTEST_CURRENT_TEST": None} | environment
    variables = {key: str(value) for key, value in merged.items() if value is not None}
    return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, encoding="utf-8", timeout=1200)


def succeed(program, *arguments, cwd, **environment):
    done = run(program, *arguments, cwd=cwd, **environment)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout
