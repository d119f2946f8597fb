"""Matching the class names in labels to those of a dataset."""

import re
from collections.abc import Sequence

from rsyolo.errors import UserError, suggestion
from rsyolo.labels.annotation import REGION


def plain(name: str) -> str:
    """`name` without the differences that people do not mean: case, and space, hyphen or underscore."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


class ClassNames:
    """The index of each class name.

    Args:
        names: In order. With None, each new name that is asked for becomes the next class.
        ignore: Names of regions that count neither for nor against.
        origin: The file that lists the names, for errors.
    """

    def __init__(self, names: Sequence[str] | None, ignore: Sequence[str] = (), origin: str = "the dataset") -> None:
        self.names, self.origin, self.growing = list(names or ()), origin, names is None
        self._plain = {plain(name): index for index, name in enumerate(self.names)}
        self._plain |= {plain(name): REGION for name in ignore}
        self._exact = {name: REGION if self._plain[plain(name)] == REGION else i for i, name in enumerate(self.names)}

    def index(self, name: str, where: str) -> int:
        """The class of `name`, which was found at `where`."""
        if name not in self._exact:
            key = plain(name)
            if key not in self._plain:
                if not self.growing:
                    hint = suggestion(name, self.names)
                    raise UserError(f'{where}: class "{name}" is not among the names in {self.origin}.{hint}')
                self._plain[key] = len(self.names)
                self.names.append(name)
            self._exact[name] = self._plain[key]
        return self._exact[name]

    def numbered(self, number: float, where: str, first: int = 0) -> int:
        """The class of a format that stores numbers, counted from `first`."""
        if not number.is_integer() or not 0 <= number - first < len(self.names):
            raise UserError(f"{where}: class {number:g} is not among the {len(self.names)} names in {self.origin}.")
        return self._exact[self.names[int(number) - first]]
