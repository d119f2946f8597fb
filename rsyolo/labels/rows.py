"""Rows of numbers in text files, as people and spreadsheets save them."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from rsyolo.errors import UserError
from rsyolo.files import read_text

is_number = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?").fullmatch
_FIGURES = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")
_SPREADSHEET_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A)")
_MAX_COORDINATE = 1e9


def _fields(line: str, least: int) -> list[str]:
    # A comma separates fields only where nothing else does; elsewhere it is a decimal mark.
    fields = [field for field in (field.strip(",") for field in line.split()) if field]
    if len(fields) >= least and sum(1 for field in fields if is_number(field)) >= least - 2:
        return fields
    return line.replace(",", " ").split()


def rows(path: Path, least: int, separators: str = "") -> Iterator[tuple[str, list[str]]]:
    """Where each row is, for errors, and its fields. Blank lines, comments and a header are left out.

    Args:
        least: The fewest fields that a row should have.
        separators: Characters that always separate fields in this format.
    """
    text, started, name = read_text(path), False, str(path)
    if separators:  # which a Chinese keyboard types in full width
        text = unicodedata.normalize("NFKC", text)
    for separator in f';"{separators}':
        text = text.replace(separator, " ")
    commas = "," in text
    doubtful = []
    for number, line in enumerate(text.splitlines(), 1):
        fields = _fields(line, least) if commas else line.split()
        if not fields or (fields[0][0] == "#" and not _SPREADSHEET_ERROR.match(fields[0])):
            continue
        # A title may hold a number or a date, but it is not mostly numbers, and it does not begin as a row does.
        started = (
            started
            or (bool(is_number(fields[0])) and (len(fields) >= least or bool(is_number(fields[-1]))))
            or sum(1 for field in fields if is_number(field)) >= min(max(3, len(fields) / 2), least - 1)
        )
        if started:
            yield f"{name}, line {number}", fields
        elif len(_FIGURES.findall(line)) >= least - 1:
            doubtful.append((f"{name}, line {number}", fields))
    if not started:
        yield from doubtful  # With no row below them, lines full of figures are bad rows, and not a header.


def numbers(fields: Sequence[str], where: str, count: int | None = None) -> list[float]:
    """The fields as numbers, of which there must be `count` if it is given."""
    try:
        values = list(map(float, fields))
    except ValueError:
        values = [float(field.replace(",", ".")) if is_number(field) else math.nan for field in fields]
    if not sum(map(abs, values)) < _MAX_COORDINATE or count not in (None, len(values)):
        raise UserError(
            f'{where}: expected {count or len(fields)} ordinary numbers, but found "{" ".join(fields):.80}".'
        )
    return values


def is_set(flag: str | None) -> bool:
    return (flag or "").strip().lower() not in ("", "0", "0.0", "false", "no", "n", "none", "null", "unspecified")


def number_text(values: Sequence[float], decimals: int) -> str:
    return " ".join(f"{value:.{decimals}f}" for value in values)
