"""The commands that work on a dataset alone: `check` and `convert`."""

from pathlib import Path
from typing import Any

from ultralytics.utils import LOGGER

from rsyolo.data import Dataset
from rsyolo.data.checks import warnings_about
from rsyolo.data.convert import Converter
from rsyolo.data.report import count_table, draw_examples, every_finding, plot_objects
from rsyolo.engine.course import framing_for
from rsyolo.engine.options import CheckOptions, ConvertOptions, parse_options
from rsyolo.engine.runs import run_folder
from rsyolo.errors import UserError
from rsyolo.files import write_text
from rsyolo.imagery import Framing

_PRINTED = 20


def check_dataset(**given: Any) -> Path:
    """Say what is in a dataset and what is wrong with it. Gives the folder of the pictures and the full list."""
    options = parse_options(CheckOptions, given)
    dataset = Dataset(options.data, strict=False)
    splits, errors = [dataset.split(name) for name in dataset.split_names()], dataset.problems
    if not splits:
        raise UserError(f"{dataset.file} has neither a train nor a val split.")
    errors += [
        f'{dataset.file}: the "{split.name}" split has no {dataset.spec.format} labels.'
        for split in splits
        if split.name != "test" and not split.object_count()
    ]
    findings, folder = every_finding(splits, errors), run_folder(options, "obb", "check")
    write_text(folder / "problems.txt", "".join(f"{line}\n" for line in findings))
    LOGGER.info("\n".join([*(split.describe() for split in splits), "", count_table(splits, dataset.names), ""]))
    for line in findings[:_PRINTED]:
        LOGGER.info(line)
    if len(findings) > _PRINTED:
        LOGGER.info(f"... and {len(findings) - _PRINTED:,} more in {folder / 'problems.txt'}")

    if splits[0].object_count():
        framing = framing_for(dataset, splits[0], options)
        for warning in warnings_about(splits, dataset.names, framing, shared=False):
            LOGGER.warning(warning)
        if options.plots:
            plot_objects(folder / "objects.png", splits[0], dataset.names)
            radiometry = dataset.radiometry(splits[0], options.bands, options.stretch)
            for split in (split for split in splits if split.object_count()):
                draw_examples(folder / f"{split.name}_labels.jpg", split, framing, radiometry, dataset.names)
    LOGGER.info(f"Results saved to {folder}")
    if errors:
        raise UserError(f"Training would stop at {len(errors):,} of these problems. They come first in the list.")
    return folder


def convert_dataset(**given: Any) -> Path:
    """Write a dataset in another format, whole or in tiles. Gives the path of its new YAML."""
    options = parse_options(ConvertOptions, given)
    if options.overlap is not None and not options.tile:
        raise UserError("overlap= applies only with tile=.")
    overlap = (options.tile or 0) // 5 if options.overlap is None else options.overlap
    out = Path(options.out).expanduser()
    converter = Converter(
        Dataset(options.data), options.to, out, Framing(options.tile, overlap) if options.tile else None
    )
    for line in converter.run(options.exist_ok):
        LOGGER.info(line)
    return out / "data.yaml"
