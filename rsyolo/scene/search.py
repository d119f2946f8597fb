"""How a scene is to be searched."""

from dataclasses import dataclass

from rsyolo.errors import UserError
from rsyolo.imagery import Framing, Image, scale_between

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
        read_ahead: Whether a thread reads the next batch while the network runs. That pays where it leaves a core free.
        live: Whether a picture must not wait for the next ones to fill its batch.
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
    read_ahead: bool = False
    live: bool = False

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
        elif (scale := scale_between(place.gsd, self.gsd)) > _LARGEST_SCALE:
            raise UserError(
                f"{image.path}: gsd={self.gsd} would enlarge its {place.gsd:.3g} m pixels {scale:.0f} times."
            )
        return [scale * zoom for zoom in self.zooms]
