"""What the XML formats share."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

from rsyolo.errors import UserError
from rsyolo.files import read_xml
from rsyolo.labels.rows import is_set, numbers


def parse(path: Path, root: str) -> Element:
    """The file's root element, which must be `root`. Every tag is put in lower case, without its namespace."""
    tree = read_xml(path)
    for element in tree.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if tree.tag != root:
        raise UserError(f"{path}: expected <{root}> around its content, but found <{tree.tag}>. Is `format` right?")
    return tree


def objects(path: Path, root: Element, tag: str) -> Iterator[tuple[str, Element]]:
    """Where each `tag` of the file is, for errors, and the element."""
    return ((f"{path}, object {number}", entry) for number, entry in enumerate(root.iter(tag), 1))


def outline(points: str, where: str) -> list[float]:
    """The coordinates of a list such as `x,y;x,y;x,y`."""
    coordinates = numbers(points.replace(";", " ").replace(",", " ").split(), where)
    if len(coordinates) < 6 or len(coordinates) % 2:
        raise UserError(f"{where}: expected three or more points.")
    return coordinates


def text(element: Element, tag: str, where: str) -> str:
    if not (found := (element.findtext(tag) or "").strip()):
        raise UserError(f"{where}: <{tag}> is missing or empty.")
    return found


def values(element: Element, tags: Iterable[str], where: str) -> list[float]:
    return numbers([text(element, tag, where) for tag in tags], where)


def attribute(element: Element, name: str) -> Element | None:
    """What holds the value of one of CVAT's attributes, in its own export or in its VOC one."""
    for one in element.iter("attribute"):
        if (one.get("name") or one.findtext("name") or "").strip().lower() == name:
            return one if one.find("value") is None else one.find("value")
    return None


def is_difficult(element: Element) -> bool:
    return any(
        is_set(one.text) for one in (element.find("difficult"), attribute(element, "difficult")) if one is not None
    )


def canvas(height: str | None, width: str | None) -> tuple[int, int] | None:
    """The size that a file states for its picture, if it states one."""
    height, width = (height or "").strip(), (width or "").strip()
    return (int(height), int(width)) if height.isdecimal() and width.isdecimal() and int(height) else None
