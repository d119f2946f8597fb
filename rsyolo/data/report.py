"""What `rsyolo check` prints and draws."""

from pathlib import Path

import numpy as np
from matplotlib.ticker import LogLocator

from rsyolo.data.checks import shared_pictures
from rsyolo.data.pictures import Picture, Split
from rsyolo.drawing import draw, new_figure, save_figure, save_picture, sheet, write_name
from rsyolo.imagery import ArrayImage, Framing, Radiometry, Window, as_rgb
from rsyolo.labels import Annotation

_SHOWN, _CELL = 12, 480


def count_table(splits: list[Split], names: list[str]) -> str:
    width, counts = max(len(name) for name in ["pictures", *names]), [split.class_counts() for split in splits]
    rows = [("class", [split.name for split in splits])]
    rows += [(name, [f"{own[index]:,}" for own in counts]) for index, name in enumerate(names)]
    rows += [
        ("objects", [f"{own.total():,}" for own in counts]),
        ("pictures", [f"{len(s.pictures):,}" for s in splits]),
    ]
    return "\n".join(f"{name:<{width}}" + "".join(f"{cell:>11}" for cell in cells) for name, cells in rows)


def every_finding(splits: list[Split], problems: list[str]) -> list[str]:
    """One line for each error, dropped box, stray file and shared picture, each with its place."""
    remarks = [f"{place}: {what}" for split in splits for what, places in split.remarks.items() for place in places]
    return [*problems, *remarks, *shared_pictures(splits)]


def plot_objects(path: Path, split: Split, names: list[str]) -> None:
    """The counts, sizes and angles of the objects."""
    objects = Annotation.joined([picture.objects for picture in split.pictures])
    objects = objects[objects.classes >= 0]
    _, _, length, width, angle = objects[:: max(len(objects) // 50_000, 1)].boxes().numpy().T
    figure, (by_class, sizes, angles) = new_figure(3)
    by_class.barh(range(len(names)), np.bincount(objects.classes, minlength=len(names)), tick_label=names)
    by_class.set(title=f"Objects in {split.name}", ylim=(len(names) - 0.5, -0.5))
    sizes.scatter(length, width, s=6, alpha=min(1, max(0.05, 300 / len(length))), linewidths=0)
    sizes.set(title="Sizes in pixels", xlabel="length", ylabel="width", xscale="log", yscale="log")
    for axis in (sizes.xaxis, sizes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
    angles.hist(np.degrees(angle), bins=np.arange(-47.5, 140, 5))
    angles.set(title="Angles of the long side", xlabel="degrees, clockwise from the x axis", xticks=range(-45, 136, 45))
    save_figure(path, figure)


def _example(picture: Picture, framing: Framing, radiometry: Radiometry, names: list[str]) -> np.ndarray:
    """The window around the picture's middle object, in a square cell."""
    side = framing.size / framing.scale(picture.shape)
    centres = picture.objects.corners.mean(1)
    centre = centres[np.linalg.norm(centres - np.median(centres, 0), axis=1).argmin()]
    size = np.minimum(round(side), picture.shape[::-1])
    corner = np.clip(centre - size / 2, 0, picture.shape[::-1] - size).astype(int)
    scale, cell = _CELL / size.max(), np.full((_CELL, _CELL, 3), 255, np.uint8)
    pixels = as_rgb(picture.open(radiometry).read(Window(*corner.tolist(), *(corner + size).tolist()), scale))
    objects = picture.objects.moved(-corner, scale)
    low, high = objects.hulls()
    shown = objects[np.flatnonzero(((high > 0) & (low < pixels.shape[1::-1])).all(1))]
    cell[: pixels.shape[0], : pixels.shape[1]] = draw(ArrayImage(pixels), shown, names, labels=False, legend=True)
    write_name(cell, picture.path)
    return cell


def draw_examples(path: Path, split: Split, framing: Framing, radiometry: Radiometry, names: list[str]) -> None:
    """A sheet of pictures from all through the split, with their labels drawn."""
    labelled = [picture for picture in split.pictures if len(picture.objects)]
    chosen = [labelled[n] for n in np.linspace(0, len(labelled) - 1, min(len(labelled), _SHOWN)).round().astype(int)]
    save_picture(path, sheet([_example(picture, framing, radiometry, names) for picture in chosen]))
