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
from rsyolo.errors import UserError
from rsyolo.imagery import PADDING, Framing, Image, Window
from rsyolo.scene.detections import Detections
from rsyolo.scene.merge import merge_tiles

Network = Callable[[Tensor], Tensor]
_LARGEST_SCALE = 64
_FAINTEST = 0.05


@dataclass(frozen=True)
class Search:
    """How to look at a scene.

    Attributes:
        oriented: Whether the network's candidates end in an angle.
        batch: Tiles in one run of the network, which may come from several scenes.
        pad_to: If given, tiles are padded only to a multiple of this, and not to the framing's full square.
        gsd: If given, the metres per pixel to detect at.
        zooms: The scene is searched at each of these multiples of its scale.
        flips: Whether each tile is also searched flipped left to right, and top to bottom.
    """

    framing: Framing
    oriented: bool = True
    conf: float = 0.25
    iou: float = 0.3
    agnostic: bool = False
    classes: tuple[int, ...] | None = None
    batch: int = 1
    pad_to: int | None = None
    gsd: float | None = None
    zooms: tuple[float, ...] = (1,)
    flips: bool = False

    @property
    def faintest(self) -> float:
        """The least confidence that matters: a faint sighting in one tile still counts towards a clear one's mean."""
        return min(self.conf, max(self.conf / 4, _FAINTEST))

    def scales(self, image: Image) -> list[float]:
        """The network's pixels per pixel of `image`, for each zoom."""
        place = image.georeference
        if not self.gsd:
            scale = self.framing.scale(image.shape, place.gsd if place else None)
        elif not place:
            raise UserError(f"{image.path} has no georeferencing, so gsd= cannot apply. Use zooms= to resize it.")
        elif (scale := place.gsd / self.gsd) > _LARGEST_SCALE:
            raise UserError(
                f"{image.path}: gsd={self.gsd} would enlarge its {place.gsd:.3g} m pixels {scale:.0f} times."
            )
        return [scale * zoom for zoom in self.zooms]


@dataclass
class _Scene:
    """A scene on its way through. `parts` holds each of its `tiles`' detections, once that tile has run."""

    image: Image
    tiles: list[tuple[float, Window]] = field(default_factory=list)
    parts: dict[int, Detections] = field(default_factory=dict)
    error: UserError | None = None
    in_batch: int = 0

    @property
    def done(self) -> bool:
        return not self.in_batch and (self.error is not None or len(self.parts) == len(self.tiles))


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


def _candidates(network: Network, pixels: Tensor, search: Search) -> Tensor:
    outputs = [network(pixels)]
    for row, axis in ((0, 2), (1, 1)) if search.flips else ():
        outputs.append(flipped := network(pixels.flip(axis)).clone())
        flipped[:, row] = pixels.shape[axis] - flipped[:, row]
        if search.oriented:
            flipped[:, -1] *= -1
    return torch.cat(outputs, 2) if search.flips else outputs[0]


def _in_tile(candidates: Tensor, scale: float, window: Window, search: Search, conf: float) -> Detections:
    """One tile's (4 + classes [+ 1], N) candidates after NMS, on the CPU, in pixels of the scene."""
    by_class = candidates[4 : -1 if search.oriented else None]
    candidates = candidates[:, by_class.amax(0) > conf].float()
    scores, classes = candidates[4 : 4 + len(by_class)].max(0)
    angles = candidates[-1:] if search.oriented else torch.zeros_like(candidates[-1:])
    found = Detections(torch.cat([candidates[:4], angles]).T, scores, classes)
    size, hulls = found.boxes.new_tensor(window.scaled_size(scale)), to_hulls(found.boxes)
    # What lies wholly in the padding is not in the picture.
    wanted = ((hulls[:, :2] < size) & (hulls[:, 2:] > 0) & (found.boxes[:, 2:4] > 0)).all(1) & hulls.isfinite().all(1)
    if search.classes is not None:
        wanted &= torch.isin(classes, classes.new_tensor(search.classes))
    found = found[wanted].suppressed(search.iou, search.agnostic).cpu()

    stretch = torch.tensor(window.size, dtype=torch.float64) / size.cpu()
    boxes = found.boxes.double()
    boxes[:, :2] = boxes[:, :2] * stretch + torch.tensor([window.left, window.top])
    boxes[:, 2:4] *= stretch.mean()
    return Detections(boxes, found.scores, found.classes)


def _finished(scene: _Scene, search: Search) -> Detections:
    found, shape = scene.parts[0], scene.image.shape
    if len(scene.tiles) > 1:
        zooms = []
        for scale in dict.fromkeys(scale for scale, _ in scene.tiles):
            own = {number: window for number, (at, window) in enumerate(scene.tiles) if at == scale}
            parts = [scene.parts[number] for number in own]
            zooms.append(merge_tiles(parts, [*own.values()], shape, scale, search.oriented, search.iou, search.conf))
        found = Detections.joined(zooms)
        found = found[found.scores > search.conf].suppressed(search.iou, search.agnostic)
    if search.oriented:
        return Detections(canonical(found.boxes.float()), found.scores, found.classes)
    hulls = torch.minimum(to_hulls(found.boxes).clamp_min(0), torch.tensor(shape[::-1] * 2))
    return Detections(from_hulls(hulls).float(), found.scores, found.classes)


def _is_blank(pixels: np.ndarray) -> bool:
    """Of one colour all over, as nodata is. Most tiles show that they are not within their middle row."""
    return bool((pixels[len(pixels) // 2] == pixels[0, 0]).all() and (pixels == pixels[0, 0]).all())


def detect_scenes(
    images: Iterable[Image], network: Network, search: Search, on_tile: Callable[[Image, int, int], None] | None = None
) -> Iterator[tuple[Image, Detections | UserError]]:
    """Each image, in order, with everything found in it, best first, or with the reason why it cannot be read.

    Args:
        network: From 8-bit (batch, height, width, channels) to candidates.
        on_tile: Told, as each tile is read, its number from 1 and how many its image has.
    """
    scenes: deque[_Scene] = deque()

    def tiles() -> Iterator[tuple[_Scene, int, np.ndarray] | None]:
        """The tiles to run. None stands for a scene that has none, so that its result is not held back."""
        for image in images:
            scenes.append(scene := _Scene(image))
            try:
                scales = search.scales(image)
                scene.tiles = [(scale, tile) for scale in scales for tile in search.framing.tiles(image.shape, scale)]
                for number, (scale, window) in enumerate(scene.tiles):
                    pixels = image.read(window, scale)
                    if on_tile:
                        on_tile(image, number + 1, len(scene.tiles))
                    if _is_blank(pixels):
                        scene.parts[number] = Detections.none()
                    else:
                        scene.in_batch += 1
                        yield scene, number, pixels
            except UserError as error:
                scene.error = error
            if scenes and scenes[-1].done:
                yield None

    waiting = tiles()
    while items := list(islice(waiting, search.batch)):
        if batch := [item for item in items if item]:
            output = _candidates(network, stack_tiles([pixels for _, _, pixels in batch], search), search)
            for (scene, number, _), candidates in zip(batch, output, strict=True):
                conf = search.faintest if len(scene.tiles) > 1 else search.conf
                scene.parts[number] = _in_tile(candidates, *scene.tiles[number], search, conf)
                scene.in_batch -= 1
        while scenes and scenes[0].done:
            scene = scenes.popleft()
            yield scene.image, scene.error or _finished(scene, search)
