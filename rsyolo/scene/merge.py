"""Making one set of detections of those of overlapping tiles."""

from dataclasses import astuple

import torch
from torch import Tensor

from rsyolo.boxes import (
    HullPairs,
    canonical,
    enclosing_box,
    from_hulls,
    paired_intersection,
    polygon_hulls,
    to_corners,
    to_hulls,
)
from rsyolo.boxes.ragged import best_per_row
from rsyolo.imagery import Window
from rsyolo.scene.consensus import agreed_scores
from rsyolo.scene.detections import Detections

# A box this close to a seam, in the network's pixels plus a share of its own extent, may have been cut by it.
_SEAM_PIXELS, _SEAM_SHARE = 2, 0.08
_SAME_OBJECT = 0.5
# A box is changed or removed only for one with at least this share of its confidence.
_CREDIBLE = 0.4
_THIN = 6  # lengths to a width


def _near_seam(boxes: Tensor, tiles: Tensor, shape: tuple[int, int], scale: float) -> Tensor:
    """Whether each box reaches a side of its (N, 4) tile that is not a side of the scene."""
    hulls = to_hulls(boxes)
    margin = _SEAM_PIXELS / scale + _SEAM_SHARE * (hulls[:, 2:] - hulls[:, :2])
    before = (hulls[:, :2] < tiles[:, :2] + margin) & (tiles[:, :2] > 0)
    after = (hulls[:, 2:] > tiles[:, 2:] - margin) & (tiles[:, 2:] < tiles.new_tensor(shape[::-1]))
    return (before | after).any(1)


def _components(count: int, i: Tensor, j: Tensor) -> Tensor:
    """For each item, the lowest index that the links `(i, j)` connect it to."""
    root = torch.arange(count)
    while not torch.equal(root[i], root[j]):
        root = root.scatter_reduce(0, i, root[j], "amin").scatter_reduce(0, j, root[i], "amin")
        root = root[root]
    return root


def _piece_links(found: Detections, tile: Tensor, tiles: Tensor) -> tuple[Tensor, Tensor]:
    """The pairs of cut boxes that are pieces of one object: they agree wherever both of their tiles can see."""
    i, j = HullPairs(to_hulls(found.boxes), groups_a=found.classes).all()
    credible = torch.minimum(found.scores[i], found.scores[j]) >= _CREDIBLE * torch.maximum(
        found.scores[i], found.scores[j]
    )
    keep = credible & (tile[i] != tile[j])
    i, j = i[keep], j[keep]
    a, b = found.boxes[i], found.boxes[j]
    start, end = (
        torch.maximum(tiles[tile[i], :2], tiles[tile[j], :2]),
        torch.minimum(tiles[tile[i], 2:], tiles[tile[j], 2:]),
    )
    common = from_hulls(torch.cat([start, torch.maximum(start, end)], 1))
    a_seen, b_seen = paired_intersection(a, common), paired_intersection(b, common)
    shared = torch.minimum(paired_intersection(a, b), torch.minimum(a_seen, b_seen))
    agreement = shared / (a_seen + b_seen - shared).clamp_min(1e-9)
    # A piece has at most one partner in each other tile, so that a row of neighbours cannot chain together.
    votes = torch.zeros_like(i)
    for own, other in ((i, j), (j, i)):
        votes[best_per_row(own * len(tiles) + tile[other], agreement)] += 1
    linked = (votes == 2) & (agreement > _SAME_OBJECT)
    return i[linked], j[linked]


def _yielding(pieces: Detections, others: Detections, larger_only: bool = False) -> Tensor:
    """Whether each piece lies mostly inside a credible box of its class among `others`."""
    i, j = HullPairs(to_hulls(pieces.boxes), to_hulls(others.boxes), pieces.classes, others.classes).all()
    piece, other = pieces.boxes[i], others.boxes[j]
    area = piece[:, 2] * piece[:, 3]
    inside = (paired_intersection(piece, other) > _SAME_OBJECT * area) & (
        others.scores[j] >= _CREDIBLE * pieces.scores[i]
    )
    if larger_only:
        inside &= other[:, 2] * other[:, 3] > area
    return torch.zeros(len(pieces), dtype=torch.bool).index_fill_(0, i[inside], True)


def _around(pieces: Detections) -> Tensor:
    """The (5,) box of the object that `pieces` are parts of."""
    corners = to_corners(pieces.boxes)
    whole = enclosing_box(corners.flatten(0, 1))
    x, y, length, width, angle = canonical(pieces.boxes).unbind(1)
    weights = pieces.scores * length
    best = weights.argmax()
    if whole[2] < _THIN * width[best] or length[best] < 2 * width[best]:
        return whole
    # Along a thin object, the pieces' small errors would add up to a box several times too wide. So a line is
    # fitted through those that have their full width.
    weights = weights * ((width >= 0.8 * width[best]) & (length >= 2 * width))
    if whole[3] < 1.25 * width[weights > 0].max():  # the pieces agree, and some may be cut lengthwise
        return whole
    ends = torch.stack([x, y]) + torch.stack([angle.cos(), angle.sin()]) * length / 2 * x.new_tensor([[[-1]], [[1]]])
    points, masses = ends.transpose(0, 1).flatten(1), weights.repeat(2)
    centre = points @ masses / masses.sum()
    spread = points.cov(correction=0, aweights=masses)
    turn = torch.atan2(2 * spread[0, 1], spread[0, 0] - spread[1, 1]) / 2
    direction = torch.stack([turn.cos(), turn.sin()])
    start, end = ((corners - centre) @ direction).aminmax()
    thickness = width @ weights / weights.sum()
    return torch.cat([centre + direction * (start + end) / 2, torch.stack([end - start, thickness, turn])])


def _assembled(pieces: Detections, root: Tensor, oriented: bool) -> Detections:
    """One box around each set of pieces with the same `root`, as confident as the best of them."""
    roots, group, counts = root.unique(return_inverse=True, return_counts=True)
    boxes = pieces.boxes[roots]
    members = group.argsort(stable=True).split(counts.tolist())
    for number in (counts > 1).nonzero()[:, 0].tolist():
        own = pieces[members[number]]
        boxes[number] = _around(own) if oriented else from_hulls(polygon_hulls(to_corners(own.boxes).flatten(0, 1)))
    return Detections(
        boxes, pieces.scores[roots].scatter_reduce(0, group, pieces.scores, "amax"), pieces.classes[roots]
    )


def merge_tiles(
    parts: list[Detections],
    windows: list[Window],
    shape: tuple[int, int],
    scale: float = 1,
    oriented: bool = True,
    iou: float = 0.3,
    conf: float = 0,
) -> Detections:
    """The detections of all tiles as one set, after NMS at `iou`, with the confidences that the tiles agree on.

    A cut box yields to a whole one that covers it. An object that no tile saw whole is put together from its pieces.

    Args:
        parts: Each tile's detections, on the CPU, in pixels of the scene.
        shape: The scene's height and width.
        scale: The network's pixels per pixel of the scene.
        conf: A box that is no more confident than this only votes on the others.
    """
    seen = Detections.joined(parts)
    tiles = seen.boxes.new_tensor([astuple(window) for window in windows])
    tile = torch.repeat_interleave(torch.tensor([len(part) for part in parts]))
    cut, clear = _near_seam(seen.boxes, tiles[tile], shape, scale), seen.scores > conf
    whole, pieces, origin = seen[clear & ~cut], seen[clear & cut], tile[clear & cut]
    alone = ~_yielding(pieces, whole)
    pieces = pieces[alone]
    pieces = _assembled(pieces, _components(len(pieces), *_piece_links(pieces, origin[alone], tiles)), oriented)
    found = Detections.joined([whole, pieces[~_yielding(pieces, pieces, larger_only=True)]]).suppressed(iou)

    i, j = HullPairs(to_hulls(found.boxes), tiles).all()
    shown = ~_near_seam(found.boxes[i], tiles[j], shape, scale)
    return Detections(found.boxes, agreed_scores(found, seen, tile, i[shown], j[shown]), found.classes)
