"""From pictures to batches of tiles, which may mix several of them."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from rsyolo.errors import UserError
from rsyolo.imagery import PADDING, Image, Window
from rsyolo.scene.detections import Detections
from rsyolo.scene.search import Search


@dataclass
class Scene:
    """A picture on its way through. `parts` gathers the detections of its `tiles`, each of which has a scale."""

    image: Image
    tiles: list[tuple[float, Window]] = field(default_factory=list)
    parts: list[Detections] = field(default_factory=list)
    error: UserError | None = None


@dataclass(frozen=True)
class Tile:
    """The `pixels` of a scene's tile `number`. A blank one has none, and nor has any of a scene that cannot be read."""

    scene: Scene
    number: int
    pixels: np.ndarray | None

    @property
    def is_last(self) -> bool:
        return self.number + 1 >= len(self.scene.tiles)


def as_input(pixels: Tensor, device: torch.device) -> Tensor:
    """8-bit (batch, height, width, channels) as a network takes it."""
    return pixels.to(device, non_blocking=True).permute(0, 3, 1, 2).float().div_(255)


def stack_tiles(tiles: list[np.ndarray], search: Search) -> Tensor:
    """(batch, height, width, channels), with each tile at the top left and padding after it."""
    height = width = search.framing.size
    if step := search.pad_to:
        height, width = (math.ceil(max(tile.shape[axis] for tile in tiles) / step) * step for axis in (0, 1))
    batch = np.full((len(tiles), height, width, tiles[0].shape[2]), PADDING, np.uint8)
    for slot, tile in zip(batch, tiles, strict=True):
        slot[: tile.shape[0], : tile.shape[1]] = tile
    return torch.from_numpy(batch)


def _planned(images: Iterable[Image], search: Search) -> Iterator[tuple[Scene, int]]:
    """Each scene with the number of each of its tiles. One that cannot be tiled still comes once."""
    for image in images:
        scene = Scene(image)
        try:
            scales = search.scales(image)
            scene.tiles = [(scale, tile) for scale in scales for tile in search.framing.tiles(image.shape, scale)]
        except UserError as error:
            scene.error = error
        for number in range(len(scene.tiles) or 1):
            yield scene, number


def _is_blank(pixels: np.ndarray) -> bool:
    """Of one colour all over, as nodata is. Most tiles show that they are not within their middle row."""
    return bool((pixels[len(pixels) // 2] == pixels[0, 0]).all() and (pixels == pixels[0, 0]).all())


def _read(scene: Scene, number: int) -> Tile:
    if not scene.error:
        scale, window = scene.tiles[number]
        try:
            pixels = scene.image.read(window, scale)
            return Tile(scene, number, None if _is_blank(pixels) else pixels)
        except UserError as error:
            scene.error = error
    return Tile(scene, number, None)


def _read_ahead(planned: Iterable[tuple[Scene, int]], count: int) -> Iterator[Tile]:
    # One thread, since an open raster cannot serve two.
    reader, waiting = ThreadPoolExecutor(1), deque[Future[Tile]]()
    try:
        for scene, number in planned:
            waiting.append(reader.submit(_read, scene, number))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        reader.shutdown(cancel_futures=True)


def tile_batches(
    images: Iterable[Image], search: Search, on_tile: Callable[[Image, int, int], None] | None = None
) -> Iterator[list[Tile]]:
    """Every tile, in order, in lists of which at most `search.batch` have pixels."""
    planned, batch, filled = _planned(images, search), [], 0
    ahead = search.read_ahead and not search.live
    for tile in _read_ahead(planned, search.batch) if ahead else (_read(*one) for one in planned):
        if on_tile and tile.scene.tiles:
            on_tile(tile.scene.image, tile.number + 1, len(tile.scene.tiles))
        batch.append(tile)
        filled += tile.pixels is not None
        # Pictures that are blank all over count too, or any number of them could be held open.
        ended = tile.is_last and (search.live or not filled or sum(one.is_last for one in batch) == search.batch)
        if filled == search.batch or ended:
            yield batch
            batch, filled = [], 0
    if batch:
        yield batch
