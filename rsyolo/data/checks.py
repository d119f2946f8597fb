"""What is suspicious about a dataset that can be read. Training and `rsyolo check` both ask."""

import filecmp
import os
from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np

from rsyolo.data.pictures import Picture, Split
from rsyolo.imagery import Framing

_SMALLEST = 8  # pixels that the network sees along an object: one cell of its finest map


def shared_pictures(splits: list[Split]) -> list[str]:
    """A line for each picture that is in two splits, under any name. Parts of one scene count if they overlap."""
    by_size: dict[int, list[tuple[str, Picture]]] = defaultdict(list)
    for split in splits:
        for picture in split.pictures:
            by_size[os.stat(picture.path).st_size].append((split.name, picture))  # noqa: PTH116
    lines = []
    for group in (group for group in by_size.values() if len({name for name, _ in group}) > 1):
        alike = defaultdict(list)
        for name, picture in group:
            alike[replace(picture, area=None).fingerprint()].append((name, picture))
        for copies in alike.values():
            # Identical blank tiles can be thousands, so only the first of each split stands for them.
            firsts = dict(reversed(copies))
            for (second, b), (first, a) in combinations(firsts.items(), 2):
                apart = a.area is not None and b.area is not None and a.area.intersection(b.area).area < 1
                if not apart and filecmp.cmp(a.path, b.path, shallow=False):
                    lines.append(f"{a.path} is in {first}, and in {second}" + f" as {b.path}" * (a.path != b.path))
    return lines


def size_advice(split: Split, framing: Framing) -> str | None:
    """What to do if many objects are too small for the network to see."""
    corners = np.concatenate([picture.objects.corners for picture in split.pictures])
    scales = np.repeat([framing.scale(p.shape) for p in split.pictures], [len(p.objects) for p in split.pictures])
    lengths = np.hypot(*(corners[:, 1:3] - corners[:, :2]).T).max(0)
    share = float(np.mean(lengths * scales < _SMALLEST)) if len(lengths) else 0
    if share < 0.1:
        return None
    shrunk = np.median(scales) < 0.9
    fix = (
        f"Train at native resolution with tile={framing.size}, or raise imgsz."
        if shrunk
        else "Enlarge them by training with zooms=[2]."
    )
    return f"With {framing.describe()}, {share:.0%} of the objects are under {_SMALLEST} px long: hard to find. {fix}"


def warnings_about(splits: list[Split], names: list[str], framing: Framing, shared: bool = True) -> list[str]:
    """The first of `splits` is the one to train on. With `shared`, pictures are compared across them."""
    taught, warnings = splits[0].class_counts(), []
    if twice := shared and shared_pictures(splits):
        warnings.append(f"{len(twice):,} pictures are in two splits, so scores will be too high. {twice[0]}.")
    for split in splits[1:]:
        if untaught := [names[index] for index, count in split.class_counts().items() if count and not taught[index]]:
            warnings.append(f"{split.name} has classes that {splits[0].name} has none of: {', '.join(untaught)}.")
    return [*warnings, *filter(None, [size_advice(splits[0], framing)])]
