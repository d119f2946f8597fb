"""Importing Ultralytics without its look at the network, and only in a version that rsyolo is tested with."""

import os
import re
from functools import cache

from rsyolo.errors import UserError

OLDEST, NEWEST = "8.4.180", "8.4.190"  # as in pyproject.toml


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)[:3]]


@cache
def import_ultralytics() -> None:
    """Unless it is told that it is offline, importing it looks up public DNS names, and switches on its analytics."""
    mend = f'pip install "ultralytics>={OLDEST},<={NEWEST}"'
    told = "YOLO_OFFLINE" in os.environ
    os.environ.setdefault("YOLO_OFFLINE", "true")
    try:
        import ultralytics
    except ModuleNotFoundError as error:
        raise UserError(f"{error.name} is not installed, and rsyolo needs it: {mend}") from None
    finally:
        if not told:
            del os.environ["YOLO_OFFLINE"]
    if not _numbers(OLDEST) <= _numbers(ultralytics.__version__) <= _numbers(NEWEST):
        raise UserError(
            f"This rsyolo is tested with Ultralytics {OLDEST} to {NEWEST}, and {ultralytics.__version__} is installed. "
            f"Stock models are not affected. For rsyolo's, upgrade rsyolo, or run: {mend}"
        )
