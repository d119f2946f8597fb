"""A validation split for a dataset that has none."""

import random

import numpy as np
import shapely

from rsyolo.data.areas import within
from rsyolo.data.pictures import Picture, Split
from rsyolo.errors import UserError

_SHARE = 0.2


def _halves(picture: Picture) -> tuple[Picture, Picture]:
    """Cut straight across the objects' longer extent, where about a fifth of them lie beyond and few are cut."""
    corners = picture.objects.corners[picture.objects.classes >= 0]
    axis = int(np.ptp(corners.mean(1), axis=0).argmax())
    along = corners[..., axis]
    candidates = np.quantile(along.mean(1), np.linspace(0.95 - _SHARE, 1.05 - _SHARE, 41)).round()
    crossed = ((along.min(1)[:, None] < candidates) & (along.max(1)[:, None] > candidates)).sum(0)
    line = candidates[np.lexsort((np.abs(np.arange(41) - 20), crossed))[0]]
    first, second = [0, 0, *picture.shape[::-1]], [0, 0, *picture.shape[::-1]]
    first[2 + axis] = second[axis] = line
    train, val = (within(picture, shapely.box(*bounds)) for bounds in (first, second))
    if not (train and val and all((part.objects.classes >= 0).any() for part in (train, val))):
        raise UserError(
            f"{picture.path} has too few objects to divide into train and val. Label more, or give a `val`."
        )
    return train, val


def hold_out(whole: Split) -> dict[str, Split]:
    """A fifth of the pictures become val, or a fifth of the only labelled one. The choice never changes."""
    labelled = [n for n, picture in enumerate(whole.pictures) if (picture.objects.classes >= 0).any()]
    if len(labelled) == 1:
        kept, held = _halves(whole.pictures[labelled[0]])
        train, val = [kept if n == labelled[0] else picture for n, picture in enumerate(whole.pictures)], [held]
        assert held.area is not None
        left, top, right, bottom = (round(side) for side in held.area.bounds)
        note = (
            f"There is no val split, so columns {left}-{right}, rows {top}-{bottom} of {held.path.name} are held out."
        )
    else:
        empty = sorted(set(range(len(whole.pictures))) - set(labelled))
        counts = min(max(round(len(labelled) * _SHARE), 1), len(labelled)), round(len(empty) * _SHARE)
        chosen = {
            n for group, k in zip((labelled, empty), counts, strict=True) for n in random.Random(0).sample(group, k)
        }
        train, val = ([p for n, p in enumerate(whole.pictures) if (n in chosen) == side] for side in (False, True))
        note = f"There is no val split, so {len(val):,} pictures, drawn with a fixed seed, are held out of train."
    return {"train": Split("train", train, whole.remarks, whole.notes), "val": Split("val", val, notes=(note,))}
