"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake in a command or a file. Its message says where, what, and what to do."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the closest known word; empty if none is close."""
    return "".join(f' Did you mean "{match}"?' for match in get_close_matches(word, list(known), n=1))
