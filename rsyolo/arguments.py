"""The `mode key=value` command line. Standard library only."""

import ast
import re
from typing import Any

_TEXT_KEYS = frozenset({"name", "project", "model", "data", "source", "cfg", "out", "detections", "plugins"})
_WORDS = {"true": True, "false": False, "none": None}


def _value(key: str, text: str) -> Any:
    if key in _TEXT_KEYS and text.lower() != "none" and not text.startswith(("['", '["')):
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def parse_arguments(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    """The bare words and the `key=value` options, forgiving spaces around `=` and inside `[...]` as stock does."""
    joined: list[str] = []
    for argument in arguments:
        last = joined[-1] if joined else ""
        open_list = re.search(r"=\[[^\]]*$", last)
        if last and (argument.startswith("=") or open_list or (last.endswith("=") and "=" not in argument)):
            joined[-1] += argument
        else:
            joined.append(argument)
    words, options = [], {}
    for argument in joined:
        key, equals, text = argument.removeprefix("--").removesuffix(",").partition("=")
        if equals:
            options[key.strip()] = _value(key.strip(), text.strip())
        else:
            words.append(key)
    return words, options
