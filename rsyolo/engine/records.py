"""What a training run writes for people to look at."""

import csv
import io
import shutil
import tempfile
from pathlib import Path

from ultralytics.utils.plotting import plot_results

from rsyolo.boxes import to_corners
from rsyolo.data import Batch
from rsyolo.drawing import draw, save_picture, sheet
from rsyolo.files import replacing, write_text
from rsyolo.imagery import ArrayImage
from rsyolo.labels import Annotation


def write_history(path: Path, rows: list[dict[str, float]]) -> None:
    """One line an epoch. An epoch that was not scored leaves those columns empty."""
    text = io.StringIO()
    fullest = max(rows, key=len)
    writer = csv.DictWriter(text, list(fullest), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: f"{value:.6g}" for key, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


def plot_history(table: Path) -> None:
    """Stock's plot of results.csv, beside it."""
    with tempfile.TemporaryDirectory() as scratch:  # stock writes in place, and takes in every results*.csv there
        plot_results(shutil.copy(table, scratch))
        for picture in Path(scratch).glob("*.png"):
            with replacing(table.with_name(picture.name)) as partial:
                shutil.copyfile(picture, partial)


def draw_batch(path: Path, batch: Batch, names: list[str]) -> None:
    """The batch's first samples as the network sees them. Regions to ignore are grey."""
    pictures = []
    for index, pixels in enumerate(batch.pixels[:9]):
        own = batch.targets[batch.targets.images == index]
        objects = Annotation.of(to_corners(own.boxes).numpy(), own.classes.numpy())
        pictures.append(draw(ArrayImage(pixels.numpy()), objects, names, labels=False))
    save_picture(path, sheet(pictures))
