"""YAML and XML as the formats need them: named entries that hold numbers."""

import re
import reprlib
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from tiepoint.errors import InputError


class Document(dict[str, Any]):
    """Entries by their names in lower case and without underscores, as people spell them either way."""

    @classmethod
    def of(cls, entries: Any) -> "Document":
        """The entries of a parsed mapping. Anything else has none."""
        items = entries.items() if isinstance(entries, dict) else ()
        return cls({_plain(name): value for name, value in items})

    def name_of(self, *names: str) -> str | None:
        """The first of these names that has an entry."""
        return next((name for name in names if _plain(name) in self), None)

    def word(self, *names: str) -> str:
        """The first of these entries that is there, as text. Without any, it is empty."""
        value = self[_plain(name)] if (name := self.name_of(*names)) else ""
        return value.strip().strip('"') if isinstance(value, str) else ""

    def numbers(self, *names: str, count: int | None = None) -> NDArray[np.float64]:
        """The numbers in the first of these entries that is there: a matrix, a list, or a list of rows."""
        if (name := self.name_of(*names)) is None:
            raise InputError(f"it has no {names[0]}")
        value = self[_plain(name)]
        value = Document.of(value).get("data") if isinstance(value, dict) else value
        return numbers_in(name, value, count)

    def shape(self) -> tuple[int, int] | None:
        """The (height, width) of the images, if it is given. ROS writes zeros if it is unknown."""
        for names in (("image_height", "image_width"), ("height", "width")):
            if all(map(self.name_of, names)):
                return as_shape(*(self.numbers(name, count=1)[0] for name in names))
        name = self.name_of("image_size", "resolution", "camera_resolution")
        return as_shape(*self.numbers(name, count=2)[::-1]) if name else None


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def as_shape(height: float, width: float) -> tuple[int, int] | None:
    """An image's size as a file gives it."""
    if height % 1 or width % 1:
        raise InputError(f"its image size, {width:g} × {height:g}, is not in whole pixels")
    return (int(height), int(width)) if height or width else None


def numbers_in(name: str, value: Any, count: int | None = None) -> NDArray[np.float64]:
    """The finite numbers in text, a list of it or a list of such lists."""
    rows = value if isinstance(value, list) else [value]
    cells = [cell for row in rows for cell in (row if isinstance(row, list) else [row])]
    try:
        words = re.findall(r"[^\s,{}]+", " ".join(cells)) if isinstance(value, str) else cells
        numbers = np.array([float(word) for word in words])
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"{name} must hold finite numbers, not {reprlib.repr(value)}")
    if count not in (None, len(numbers)):
        raise InputError(f"{name} must hold {count} number{'s' * (count != 1)}, not {len(numbers)}")
    return numbers


def parse_yaml(text: str) -> Document:
    """The first document of a YAML or JSON file. Every value stays text, and tags mean nothing."""
    import yaml

    try:
        # OpenCV's first line is no directive of YAML's.
        documents = yaml.load_all(text.replace("%YAML:", "#").expandtabs(2), yaml.BaseLoader)
        return Document.of(next(documents, None))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"it is not valid YAML: {' '.join(str(error).split())}") from error


def parse_xml(text: str) -> ElementTree.Element:
    """The root of an XML document."""
    try:
        return ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"it is not valid XML: {error}") from error
