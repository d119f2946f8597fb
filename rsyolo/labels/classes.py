"""Matching the class names in labels to those of a dataset."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from rsyolo.errors import UserError, suggestion
from rsyolo.labels.annotation import REGION


def plain(name: str) -> str:
    """`name` without the differences that people do not mean: case, width, a full stop, and the kind of space."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().removesuffix(".").casefold()


def numbers_among(known: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """The number that each of `names` has among the `known` ones, if it is there."""
    numbers = {plain(name): index for index, name in enumerate(known)} | {name: i for i, name in enumerate(known)}
    return [numbers.get(name, numbers.get(plain(name))) for name in names]


class ClassNames:
    """The index of each class name.

    Args:
        names: In order. With None, each new name that is asked for becomes the next class.
        ignore: Names of regions that count neither for nor against.
        origin: The file that lists the names, for errors.
        aliases: Other spellings, each with the name that it means.
    """

    def __init__(
        self,
        names: Sequence[str] | None,
        ignore: Sequence[str] = (),
        origin: str = "the dataset",
        aliases: Mapping[str, str] | None = None,
    ) -> None:
        self.names, self.origin, self.growing = list(names or ()), origin, names is None
        self._aliases = {plain(spelling): name for spelling, name in (aliases or {}).items()}
        self._as_typed = dict(aliases or {})
        self._plain = {plain(name): index for index, name in enumerate(self.names)}
        self._plain |= {plain(name): REGION for name in ignore}
        self._exact = {name: REGION if self._plain[plain(name)] == REGION else i for i, name in enumerate(self.names)}
        self._exact = {name: index for name, index in self._exact.items() if plain(name) not in self._aliases}
        self._numbered: dict[tuple[float, Sequence[str]], int] = {}

    def __contains__(self, name: str) -> bool:
        return plain(name) in self._plain or plain(name) in self._aliases

    def only(self, where: str) -> int:
        """The class of an object that names none."""
        if len(self.names) > 1:
            raise UserError(f"{where}: it names no class, and {self.origin} has {len(self.names)}.")
        return self.index(self.names[0] if self.names else "object", where)

    def index(self, name: str, where: str) -> int:
        """The class of `name`, which was found at `where`."""
        if name not in self._exact:
            meant = self._aliases.get(plain(name), name).strip()
            if not (key := plain(meant)):
                raise UserError(f"{where}: its class is empty.")
            if key not in self._plain:
                if not self.growing:
                    hint = suggestion(meant, self.names)
                    raise UserError(f'{where}: class "{meant}" is not among the names in {self.origin}.{hint}')
                self._plain[key] = len(self.names)
                self.names.append(meant)
            self._exact[name] = self._plain[key]
        return self._exact[name]

    def numbered(self, number: float, where: str, fixed: tuple[str, ...] = ()) -> int:
        """The class of a format that stores numbers.

        Args:
            fixed: What the format itself calls its numbers, from 1. Without that they count `names`, from 0.
        """
        if (number, fixed) not in self._numbered:
            self._numbered[number, fixed] = self.index(self._name_of(number, where, fixed), where)
        return self._numbered[number, fixed]

    def _name_of(self, number: float, where: str, fixed: tuple[str, ...]) -> str:
        if alias := self._as_typed.get(f"{number:g}"):
            return alias
        place = int(number) - bool(fixed) if number.is_integer() else -1
        listed = self.names[place] if 0 <= place < len(self.names) else None
        # Names that are mostly the format's own go by name, in any order. Others stand in their numbers' places.
        own = set(map(plain, fixed))
        by_name = 0 <= place < len(fixed) and 2 * sum(plain(name) in own for name in self.names) > len(self.names)
        if by_name and (fixed[place] in self or not listed or plain(listed) in own):
            return fixed[place]
        if listed is None:
            raise UserError(f"{where}: class {number:g} is not among the {len(self.names)} names in {self.origin}.")
        return listed
