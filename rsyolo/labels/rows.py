"""Rows of numbers in text files, as people and spreadsheets save them."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from rsyolo.errors import UserError
from rsyolo.files import read_text

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MAX_COORDINATE = 1e9


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field))


def _fields(line: str, least: int) -> list[str]:
    # A comma separates fields only where nothing else does; elsewhere it is a decimal mark.
    fields = line.replace(";", " ").replace('"', " ").split()
    if "," not in line:
        return fields
    fields = [field for field in (field.strip(",") for field in fields) if field]
    return (
        fields if len(fields) >= least and any(map(is_number, fields)) else ",".join(fields).replace(",", " ").split()
    )


def rows(path: Path, least: int, separators: str = "") -> Iterator[tuple[str, list[str]]]:
    """Where each row is, for errors, and its fields. Blank lines, comments and a header are left out.

    Args:
        least: The fewest fields that a row may have.
        separators: Characters that always separate fields in this format.
    """
    started, spaces = False, str.maketrans(dict.fromkeys(separators, " "))
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = _fields(line.translate(spaces) if separators else line, least)
        if not fields or fields[0].startswith("#"):
            continue
        started = started or sum(map(is_number, fields)) >= 3 or all(map(is_number, fields))
        if not started:
            continue
        where = f"{path}, line {number}"
        if len(fields) < least:
            raise UserError(f'{where}: expected at least {least} fields, but found "{line.strip():.80}".')
        yield where, fields


def numbers(fields: list[str], where: str) -> list[float]:
    try:
        values = [float(field.replace(",", ".")) for field in fields]
    except ValueError:
        values = [math.nan]
    if not sum(map(abs, values)) < _MAX_COORDINATE:
        raise UserError(f'{where}: expected {len(fields)} ordinary numbers, but found "{" ".join(fields):.80}".')
    return values
