"""The dataset that a YAML describes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rsyolo.catalog import find_config
from rsyolo.data.holdout import hold_out
from rsyolo.data.layout import Layout
from rsyolo.data.pictures import Split
from rsyolo.data.reading import PartReader
from rsyolo.data.spec import load_dataset_spec
from rsyolo.errors import Problems, UserError
from rsyolo.imagery import RGB, Radiometry, open_image
from rsyolo.labels import ClassNames


class Dataset:
    """Its splits are read when they are asked for. Nothing is ever written into its folders.

    Args:
        pixels: Whether the pictures must be there.
        strict: Whether a problem in the labels is an error. Otherwise the rest is read, and `problems` lists them.
        oriented: Whether an outline counts as its minimum-area rectangle, or as its hull.
    """

    def __init__(self, name: str | Path, pixels: bool = True, strict: bool = True, oriented: bool = True) -> None:
        self.oriented = oriented
        self.file = find_config(name, "datasets").absolute()
        self.spec = load_dataset_spec(self.file)
        self.classes = ClassNames(self.spec.names, self.spec.ignore, self.file.name, self.spec.aliases)
        self.layout, self.pixels, self.strict = Layout(self.spec, self.file), pixels, strict
        self.problems: list[str] = []
        self._splits: dict[str, Split] = {}

    @property
    def names(self) -> list[str]:
        """Where the YAML lists none, those met in the splits that have been read so far."""
        return list(self.classes.names)

    def split_names(self) -> list[str]:
        """The splits that it has. A test split is often not downloaded, and then it has none."""
        test = self.spec.parts("test") and all(map(self.layout.has_pictures, self.spec.parts("test")))
        own = ["train", "val"] if self._unsplit() else [name for name in ("train", "val") if self.spec.parts(name)]
        return own + ["test"] * bool(test)

    def split(self, name: str) -> Split:
        if name not in self._splits:
            source = self._unsplit() if name in ("train", "val") else None
            self._splits |= hold_out(self._read(source)) if source else {name: self._read(name)}
        return self._splits[name]

    def labelled(self, name: str) -> Split:
        """The split, which must have objects."""
        split = self.split(name)
        if not split.object_count():
            about = (self.split("train") if self._unsplit() else split).describe()
            raise UserError(f'{self.file}: the "{name}" split has no {self.spec.format} labels.\n{about}')
        return split

    def radiometry(
        self,
        split: Split,
        bands: Sequence[int] | None = None,
        stretch: tuple[float, float] | None = None,
        earlier: Radiometry = RGB,
    ) -> Radiometry:
        """The `bands` and `stretch` that were typed, else the dataset's, else `earlier` ones that suit its files."""
        channels, stretch = self.spec.channels, stretch or self.spec.stretch
        bands = bands or self.spec.bands or (None if channels in (1, 3) else list(range(1, channels + 1)))
        image = open_image(split.pictures[0].path)
        if not bands and earlier.of_tags == image.tags and "channels" not in self.spec.model_fields_set:
            bands = earlier.bands
        if not stretch and earlier.of_deep == image.is_deep and tuple(bands or ()) == (earlier.bands or ()):
            stretch = earlier.stretch
        radiometry = Radiometry(channels, stretch=stretch, of_deep=image.is_deep if stretch else None)
        return replace(radiometry, channels=len(bands), bands=tuple(bands), of_tags=image.tags) if bands else radiometry

    def _unsplit(self) -> str | None:
        """The key of the pictures to divide into train and val, if the dataset has no division of its own."""
        lists = [part.names for name in ("train", "val") for part in self.spec.parts(name) if part.names]
        if self.spec.unsplit and not any((self.layout.root / name).exists() for name in lists):
            return "unsplit"
        return "train" if self.spec.train and not self.spec.val else None

    def _read(self, name: str) -> Split:
        if not self.spec.parts(name):
            raise UserError(f'{self.file}: there is no "{name}" split.')
        reader = PartReader(self.layout, self.classes, self.pixels, self.oriented)
        pictures = [picture for part in self.spec.parts(name) for picture in reader.read(part)]
        problems = list(dict.fromkeys(reader.problems))
        if problems and self.strict:
            raise Problems(problems)
        self.problems += problems
        return Split(name, pictures, dict(reader.remarks), tuple(dict.fromkeys(reader.notes)))
