"""A series for ParaView: an unstructured grid for each frame, in VTK's XML format, and a list of them."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from numpy.typing import NDArray

from tiepoint.cli.track.journal import Record
from tiepoint.cli.track.setups import STRAINS, Setup
from tiepoint.correlation.neighbourhoods import links_between
from tiepoint.correlation.points import grid_cells, grid_steps
from tiepoint.correlation.record import Status
from tiepoint.files import written_atomically

SERIES = "tracks.pvd"

_VERTEX, _QUAD = 1, 9
_KINDS = {"f": "Float", "i": "Int", "u": "UInt"}


def grid_name(number: int) -> str:
    """The file of a frame."""
    return f"frame_{number:04}.vtu"


class Mesh:
    """The points in the reference, and the squares of the grid between them. Lengths are times `scale`."""

    def __init__(self, setup: Setup, scale: float) -> None:
        self._names = [name for name in setup.result_layout | STRAINS if name != "gradient"]
        self._scale, self._quads = scale, _quads(setup.views[0].xy, setup.views[0].mask)
        known = np.isfinite(setup.positions[:, 0])
        # A point whose place is unknown is in no cell. It must not stretch the bounds either.
        somewhere = setup.positions[known.argmax()] if known.any() else 0
        self._points = _in_space(np.where(known[:, None], setup.positions, somewhere) * scale)

    def write(self, path: Path, record: Record) -> None:
        """A square is left out if a corner is lost, and a solved point that is in none is a cell itself."""
        lone = record["status"] == Status.OK
        quads = self._quads[lone[self._quads].all(1)]
        lone[quads] = False
        counts = len(quads), int(lone.sum())
        root = _root("UnstructuredGrid")
        piece = SubElement(root[0], "Piece", NumberOfPoints=str(len(lone)), NumberOfCells=str(sum(counts)))
        fields = SubElement(piece, "PointData", Vectors="displacement", Scalars="major")
        for name in self._names:
            values = record[name] * self._scale if name in ("displacement", "sigma") else record[name]
            _add_array(fields, name, _in_space(values) if name == "displacement" else values)
        _add_array(SubElement(piece, "Points"), "Points", self._points)
        cells = SubElement(piece, "Cells")
        _add_array(cells, "connectivity", np.append(quads, np.flatnonzero(lone)).astype(np.int32))
        _add_array(cells, "offsets", np.repeat([4, 1], counts).cumsum(dtype=np.int32))
        _add_array(cells, "types", np.repeat([_QUAD, _VERTEX], counts).astype(np.uint8))
        _save(path, root)


def write_series(path: Path, times: Iterable[float]) -> None:
    """List the frames from 1 on, each at its time."""
    root = _root("Collection")
    for number, time in enumerate(times, 1):
        SubElement(root[0], "DataSet", timestep=repr(float(time)), part="0", file=grid_name(number))
    _save(path, root)


def _quads(xy: NDArray[np.float64], mask: NDArray[np.bool_] | None) -> NDArray[np.int64]:
    """The four points of each square of a grid whose sides cross no mask."""
    if grid_steps(xy) is None:
        return np.zeros((0, 4), np.int64)
    column, row = ((cells := grid_cells(xy)) - cells.min(0)).astype(int).T
    numbers = np.full((row.max() + 1, column.max() + 1), -1, np.int64)
    numbers[row, column] = np.arange(len(xy))
    quads = np.stack([numbers[:-1, :-1], numbers[:-1, 1:], numbers[1:, 1:], numbers[1:, :-1]], -1).reshape(
        -1, 4
    )
    quads = quads[(quads >= 0).all(1)]
    if mask is not None:
        sides = np.stack([quads, np.roll(quads, 1, 1)], -1).reshape(-1, 2)
        quads = quads[links_between(xy, sides, mask)[:, 0].reshape(-1, 4).all(1)]
    return quads


def _in_space(vectors: NDArray[Any]) -> NDArray[Any]:
    return np.pad(vectors, ((0, 0), (0, 3 - vectors.shape[1])))


def _root(kind: str) -> Element:
    root = Element("VTKFile", type=kind, version="1.0", byte_order="LittleEndian", header_type="UInt64")
    SubElement(root, kind)
    return root


def _add_array(parent: Element, name: str, values: NDArray[Any]) -> None:
    """Its text is the count of its bytes and then the bytes, in base64."""
    data = values.astype(values.dtype.newbyteorder("<")).tobytes()
    kind, width = (
        f"{_KINDS[values.dtype.kind]}{8 * values.itemsize}",
        values.shape[1] if values.ndim > 1 else 1,
    )
    array = SubElement(
        parent, "DataArray", type=kind, Name=name, NumberOfComponents=str(width), format="binary"
    )
    array.text = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()


def _save(path: Path, root: Element) -> None:
    with written_atomically(path) as file:
        ElementTree(root).write(file, "utf-8", xml_declaration=True)
