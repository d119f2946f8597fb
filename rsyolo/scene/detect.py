"""From pictures to detections: tile, run the network, suppress, merge. A small picture is a scene of one tile."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from rsyolo.boxes import canonical, from_hulls, rotated_nms, to_hulls
from rsyolo.errors import UserError
from rsyolo.imagery import Image
from rsyolo.scene.detections import Detections
from rsyolo.scene.merge import merge_tiles
from rsyolo.scene.search import Search
from rsyolo.scene.tiles import Scene, Tile, stack_tiles, tile_batches

Network = Callable[[Tensor], Tensor]


def _candidates(network: Network, pixels: Tensor, search: Search) -> Tensor:
    outputs = [network(pixels)]
    for row, axis in ((0, 2), (1, 1)) if search.flips else ():
        outputs.append(flipped := network(pixels.flip(axis)).clone())
        flipped[:, row] = pixels.shape[axis] - flipped[:, row]
        if search.oriented:
            flipped[:, -1] *= -1
    return torch.cat(outputs, 2) if search.flips else outputs[0]


def _suppressed(candidates: Tensor, sizes: Tensor, confs: Tensor, search: Search) -> tuple[Detections, Tensor]:
    """What NMS keeps of a batch's `candidates`, best first, on the CPU, and the tile that each is in.

    The whole batch takes one NMS, since on a GPU the number of steps costs more than their size.

    Args:
        sizes, confs: Each tile's width and height without its padding, and the confidence to pass there.
    """
    by_class = candidates[:, 4 : -1 if search.oriented else None]
    tile, place = (by_class.amax(1) > confs[:, None]).nonzero().unbind(1)
    rows, count = candidates[tile, :, place].float(), by_class.shape[1]
    scores, classes = rows[:, 4 : 4 + count].max(1)
    boxes = torch.cat([rows[:, :4], rows[:, -1:] if search.oriented else torch.zeros_like(rows[:, -1:])], 1)
    hulls = to_hulls(boxes)
    wanted = (boxes[:, 2:4] > 0).all(1) & hulls.isfinite().all(1)
    if search.classes is not None:
        wanted &= torch.isin(classes, classes.new_tensor(search.classes))
    kept, groups = wanted.nonzero()[:, 0], tile if search.agnostic else tile * count + classes
    kept = kept[rotated_nms(boxes[kept], scores[kept], search.iou, groups[kept])]
    # What lies wholly in the padding is not in the picture. It goes after NMS, as it must for a file with NMS inside.
    kept = kept[((hulls[:, :2] < sizes[tile]) & (hulls[:, 2:] > 0)).all(1)[kept]]
    return Detections(boxes, scores, classes)[kept].cpu(), tile[kept].cpu()


def _in_tiles(tiles: list[Tile], network: Network, search: Search) -> Iterator[Detections]:
    """The detections in each of the `tiles` that have pixels, in pixels of its scene."""
    arrays = [tile.pixels for tile in tiles if tile.pixels is not None]
    tiles = [tile for tile in tiles if tile.pixels is not None]
    candidates = _candidates(network, stack_tiles(arrays, search), search)
    sizes = torch.tensor([pixels.shape[1::-1] for pixels in arrays])
    confs = torch.tensor([search.faintest if len(tile.scene.tiles) > 1 else search.conf for tile in tiles])
    found, owners = _suppressed(candidates, sizes.to(candidates.device), confs.to(candidates.device), search)
    for index, (tile, size) in enumerate(zip(tiles, sizes, strict=True)):
        own, (_, window) = found[owners == index], tile.scene.tiles[tile.number]
        boxes, stretch = own.boxes.double(), torch.tensor(window.size, dtype=torch.float64) / size
        boxes[:, :2] = boxes[:, :2] * stretch + torch.tensor([window.left, window.top])
        boxes[:, 2:4] *= stretch.mean()
        yield Detections(boxes, own.scores, own.classes)


def _finished(scene: Scene, search: Search) -> Detections:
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


def detect_scenes(
    images: Iterable[Image], network: Network, search: Search, on_tile: Callable[[Image, int, int], None] | None = None
) -> Iterator[tuple[Image, Detections | UserError]]:
    """Each image, in order, with everything found in it, best first, or with the reason why it cannot be read.

    Args:
        network: From 8-bit (batch, height, width, channels) to candidates.
        on_tile: Told, as each tile is read, its number from 1 and how many its image has.
    """
    for batch in tile_batches(images, search, on_tile):
        found = _in_tiles(batch, network, search)
        for tile in batch:
            tile.scene.parts.append(Detections.none() if tile.pixels is None else next(found))
            if tile.is_last:
                yield tile.scene.image, tile.scene.error or _finished(tile.scene, search)
