"""The exceptions that stand for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches

_SHOWN = 10


class UserError(Exception):
    """A mistake in a command or a file. Its message says where, what, and what to do."""


class Problems(UserError):
    """Several mistakes that were found together."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        more = len(self.problems) - _SHOWN
        return "\n".join(self.problems[:_SHOWN]) + (
            f"\n... and {more:,} more. `rsyolo check` lists them all." * (more > 0)
        )


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest known word; empty if none is close."""
    return "".join(f' Did you mean "{match}"?' for match in get_close_matches(word, list(known), n=1))
