"""From pictures to detections: tile, run the network, suppress, merge. A small picture is a scene of one tile."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rsyolo.boxes import canonical, from_hulls, to_hulls
from rsyolo.imagery import PADDING, Framing, Image, Window
from rsyolo.scene.detections import Detections
from rsyolo.scene.merge import merge_tiles


@dataclass(frozen=True)
class Search:
    """How to look at a scene.

    Attributes:
        oriented: Whether the network's candidates end in an angle.
        batch: Tiles in one run of the network, which may come from several scenes.
        pad_to: If given, tiles are padded only to a multiple of this, and not to the framing's full square.
    """

    framing: Framing
    oriented: bool = True
    conf: float = 0.25
    iou: float = 0.3
    agnostic: bool = False
    classes: tuple[int, ...] | None = None
    batch: int = 1
    pad_to: int | None = None


@dataclass
class _Scene:
    image: Image
    scale: float
    windows: list[Window]
    parts: list[Detections] = field(default_factory=list)


def as_input(pixels: Tensor, device: torch.device) -> Tensor:
    """(batch, height, width, 3) 8-bit RGB as a network takes it."""
    return pixels.to(device, non_blocking=True).permute(0, 3, 1, 2).float().div_(255)


def stack_tiles(tiles: list[np.ndarray], search: Search) -> Tensor:
    """(batch, height, width, 3), with each tile at the top left and padding after it."""
    height = width = search.framing.size
    if search.pad_to:
        height, width = (
            math.ceil(max(tile.shape[axis] for tile in tiles) / search.pad_to) * search.pad_to for axis in (0, 1)
        )
    batch = np.full((len(tiles), height, width, 3), PADDING, np.uint8)
    for slot, tile in zip(batch, tiles, strict=True):
        slot[: tile.shape[0], : tile.shape[1]] = tile
    return torch.from_numpy(batch)


def _in_tile(candidates: Tensor, window: Window, scale: float, search: Search) -> Detections:
    """One tile's (4 + classes [+ 1], N) candidates after NMS, on the CPU, in pixels of the scene."""
    scores, classes = candidates[4 : -1 if search.oriented else None].max(0)
    wanted = scores > search.conf
    if search.classes is not None:
        wanted &= torch.isin(classes, classes.new_tensor(search.classes))
    rows = wanted.nonzero()[:, 0]
    angles = candidates[-1:, rows] if search.oriented else torch.zeros_like(candidates[-1:, rows])
    found = Detections(torch.cat([candidates[:4, rows], angles]).T.float(), scores[rows].float(), classes[rows])
    size = found.boxes.new_tensor(window.scaled_size(scale))
    hulls = to_hulls(found.boxes)
    # What lies wholly in the padding is not in the picture.
    real = (hulls[:, :2] < size).all(1) & (hulls[:, 2:] > 0).all(1) & hulls.isfinite().all(1)
    found = found[real & (found.boxes[:, 2:4] > 0).all(1)].suppressed(search.iou, search.agnostic).cpu()

    stretch = torch.tensor(window.size, dtype=torch.float64) / size.cpu()
    boxes = found.boxes.double()
    boxes[:, :2] = boxes[:, :2] * stretch + torch.tensor([window.left, window.top])
    boxes[:, 2:4] *= stretch.mean()
    return Detections(boxes, found.scores, found.classes)


def _finished(scene: _Scene, search: Search) -> Detections:
    found = scene.parts[0]
    if len(scene.parts) > 1:
        found = merge_tiles(scene.parts, scene.windows, scene.image.shape, scene.scale, search.oriented)
        found = found.suppressed(search.iou, search.agnostic)
    if search.oriented:
        return Detections(canonical(found.boxes.float()), found.scores, found.classes)
    hulls = torch.minimum(to_hulls(found.boxes).clamp_min(0), torch.tensor(scene.image.shape[::-1] * 2))
    return Detections(from_hulls(hulls).float(), found.scores, found.classes)


def detect_scenes(
    images: Iterable[Image],
    network: Callable[[Tensor], Tensor],
    search: Search,
    on_tile: Callable[[int, int], None] | None = None,
) -> Iterator[tuple[Image, Detections]]:
    """Each image, in order, with everything found in it, best first.

    Args:
        network: From (batch, height, width, 3) 8-bit RGB to candidates.
        on_tile: Told after each tile how many of its scene's tiles are done, and how many there are.
    """
    scenes: deque[_Scene] = deque()

    def tiles() -> Iterator[tuple[_Scene, Window]]:
        for image in images:
            scale = search.framing.scale(image.shape)
            scene = _Scene(image, scale, search.framing.tiles(image.shape, scale))
            scenes.append(scene)
            yield from ((scene, window) for window in scene.windows)

    waiting = tiles()
    while batch := list(islice(waiting, search.batch)):
        output = network(stack_tiles([scene.image.read(window, scene.scale) for scene, window in batch], search))
        for (scene, window), candidates in zip(batch, output, strict=True):
            scene.parts.append(_in_tile(candidates, window, scene.scale, search))
            if on_tile:
                on_tile(len(scene.parts), len(scene.windows))
        while scenes and len(scenes[0].parts) == len(scenes[0].windows):
            scene = scenes.popleft()
            yield scene.image, _finished(scene, search)
