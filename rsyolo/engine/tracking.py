"""Following objects from frame to frame, with stock's trackers."""

from pathlib import Path
from types import SimpleNamespace

import torch
from ultralytics.engine.results import Boxes
from ultralytics.trackers.track import TRACKER_MAP
from ultralytics.utils import DEFAULT_CFG_DICT, ROOT

from rsyolo.engine.results import SceneResults
from rsyolo.engine.runtime import CONF
from rsyolo.errors import UserError, suggestion
from rsyolo.files import read_yaml

_STOCK = ROOT / "cfg" / "trackers"
FAINTEST = 0.1


class Tracker:
    """One of stock's trackers, from its YAML.

    Stock's default has its thresholds lowered to predict's. Stock's start a track only at
    0.7, which a score that stands for a small object's IoU seldom reaches.
    """

    def __init__(self, name: str | None) -> None:
        self.name, file = name, Path(name or DEFAULT_CFG_DICT["tracker"]).expanduser()
        path = file if name and file.is_file() else _STOCK / file
        if not path.is_file():
            raise UserError(f"tracker={name}: no such file.{suggestion(file.name, (f.name for f in _STOCK.iterdir()))}")
        settings = read_yaml(path)
        if path == _STOCK / DEFAULT_CFG_DICT["tracker"]:
            settings |= {"track_high_thresh": CONF, "new_track_thresh": CONF, "track_low_thresh": FAINTEST}
            settings["tai_thr"] = 1  # NMS has removed the duplicates, and the hulls of true neighbours overlap
        # It drops a box's angle, and so would follow every object as if that lay east to west.
        self._by_hulls = settings.get("tracker_type") == "tracktrack"
        if settings.get("with_reid"):
            raise UserError(
                f"{path}: with_reid does not apply to rsyolo's models, whose objects look alike from above."
            )
        try:
            self.stock = TRACKER_MAP[settings["tracker_type"]](args=SimpleNamespace(**settings, device="cpu"))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise UserError(f"{path}: this is not a whole tracker YAML ({error}).") from None

    def reset(self) -> None:
        self.stock.reset()

    def __call__(self, result: SceneResults) -> SceneResults:
        """The detections that belong to a track, with its `id`. Boxes stay as they were detected."""
        kind = "obb" if result.obb is not None else "boxes"
        found = getattr(result, kind)
        given = Boxes(torch.cat([found.xyxy, found.data[:, -2:]], 1), result.orig_shape) if self._by_hulls else found
        tracks = self.stock.update(given.numpy(), result.orig_img)
        # A track's row ends with its id, confidence, class and the number of its detection.
        ids, _, _, numbers = torch.tensor([track[-4:].tolist() for track in tracks]).reshape(-1, 4).unbind(1)
        rows, tracked = found.data[numbers.long()], result.new()
        setattr(tracked, kind, type(found)(torch.cat([rows[:, :-2], ids[:, None], rows[:, -2:]], 1), result.orig_shape))
        return tracked
