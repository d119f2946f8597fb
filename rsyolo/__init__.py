"""Oriented object detection in satellite, aerial and drone imagery."""

# The import hook loads this module whenever Python starts, so it imports nothing that start-up has not.
import os

__version__ = "0.1.0"
__all__ = ["YOLO", "__version__"]

# Importing Ultralytics sets this variable to 1, after which a user's own choice cannot be told from that.
USER_SET_THREADS = bool(os.environ.get("OMP_NUM_THREADS"))

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rsyolo.engine.model import YOLO
else:

    def __getattr__(name: str) -> object:
        if name != "YOLO":
            raise AttributeError(f"module 'rsyolo' has no attribute {name!r}")
        return __import__("rsyolo.engine.model", fromlist=[name]).YOLO
