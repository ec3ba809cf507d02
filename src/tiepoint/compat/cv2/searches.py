"""The searches of `BFMatcher`: several train sets as one, and the results as `DMatch` objects."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import tiepoint as tp
from tiepoint import checks
from tiepoint.compat.cv2.arguments import optional_array
from tiepoint.compat.cv2.constants import NORM_HAMMING, NORM_HAMMING2, NORM_L1, NORM_L2, NORM_L2SQR
from tiepoint.compat.cv2.errors import NotOfferedError
from tiepoint.compat.cv2.objects import DMatches, make_dmatches
from tiepoint.errors import InputError
from tiepoint.matching.search import MAX_K

METRICS = {NORM_L1: "l1", NORM_L2: "l2", NORM_L2SQR: "l2", NORM_HAMMING: "hamming", NORM_HAMMING2: "hamming2"}

Rows = NDArray[Any]


def _rows(name: str, descriptors: Any) -> Rows | None:
    rows = optional_array(name, descriptors)
    return None if rows is None else np.atleast_2d(rows)


def _as_bytes(rows: Rows) -> Rows | None:
    """Floats as uint8 if that loses nothing, as with SIFT's. Bytes are matched several times as fast."""
    if rows.dtype.kind != "f" or (np.rint(rows[0]) != rows[0]).any():
        return None
    with np.errstate(invalid="ignore"):
        narrow = rows.astype(np.uint8)
    return narrow if (narrow == rows).all() else None


class TrainSets:
    """Sets of descriptors, of which any may be empty or None. They are joined when first searched."""

    def __init__(self, given: tuple[Any, ...]) -> None:
        self.given = given

    @cached_property
    def joined(self) -> tuple[Rows | None, NDArray[np.int64]]:
        """All the rows, if there are any, and where each set starts among them, then their count."""
        sets = [_rows("trainDescriptors", each) for each in self.given]
        starts = np.cumsum([0, *(0 if rows is None else len(rows) for rows in sets)])
        filled = [rows for rows in sets if rows is not None]
        if len({(rows.dtype, rows.shape[1:]) for rows in filled}) > 1:
            raise InputError("the added sets differ in width or type; make them all with one detector")
        return np.concatenate(filled) if len(filled) > 1 else next(iter(filled), None), starts

    @cached_property
    def as_bytes(self) -> Rows | None:
        """The joined rows as uint8, if they are floats that fit."""
        return None if self.joined[0] is None else _as_bytes(self.joined[0])


class Found(NamedTuple):
    """The columns of `make_dmatches`, ordered by query and then by distance, and the count of queries."""

    queries: Rows
    trains: Rows
    images: Rows
    distances: Rows
    query_count: int

    def matches(self) -> DMatches:
        """All the matches in one tuple."""
        return make_dmatches(self.queries, self.trains, self.images, self.distances)

    def grouped(self, compact: bool) -> tuple[DMatches, ...]:
        """A tuple for each query, or if `compact` for each that has a match."""
        matches, counts = self.matches(), np.bincount(self.queries, minlength=self.query_count)
        if matches and counts.min() == counts.max():
            return tuple(zip(*[iter(matches)] * counts[0], strict=True))
        ends = (counts[counts > 0] if compact else counts).cumsum().tolist()
        return tuple(matches[start:end] for start, end in pairwise([0, *ends]))


class Search:
    """Query rows against train sets, under one of OpenCV's norms, with a mask or None for each set."""

    def __init__(self, norm: int, query: Any, sets: TrainSets, masks: Sequence[Any] | None) -> None:
        query, (train, self._starts) = _rows("queryDescriptors", query), sets.joined
        self._squared = norm == NORM_L2SQR
        # As in OpenCV, a query has an empty entry if there are train sets, even without rows.
        self._count = len(query) if query is not None and any(each is not None for each in sets.given) else 0
        self._pair: tuple[Rows, Rows] | None = None
        if query is None or train is None:
            return
        if METRICS[norm] == "l2" and (narrow := _as_bytes(query)) is not None and sets.as_bytes is not None:
            query, train = narrow, sets.as_bytes
        self._pair = query, train
        self._options: dict[str, Any] = {"metric": METRICS[norm], "allowed": self._joined_mask(masks)}

    def nearest(self, k: int) -> Found:
        """The k nearest rows of each query."""
        if self._pair is None:
            return self._nothing()
        if (k := min(k, len(self._pair[1]))) > MAX_K:
            raise NotOfferedError(f"tiepoint does not offer more than {MAX_K:,} neighbours")
        rows, distances = tp.knn(*self._pair, k, **self._options)
        found = rows >= 0
        return self._found(found.nonzero()[0], rows[found], distances[found])

    def mutual(self) -> Found:
        """The pairs of rows that are each other's nearest."""
        if self._pair is None:
            return self._nothing()
        matches = tp.match(*self._pair, ratio=None, **self._options)
        return self._found(matches.pairs[:, 0], matches.pairs[:, 1], matches.distance)

    def within(self, limit: float) -> Found:
        """The rows no farther than the limit from each query."""
        limit = checks.number("maxDistance", 1e300 if limit == math.inf else limit, 0)
        if self._pair is None:
            return self._nothing()
        radius = math.sqrt(limit) if self._squared else limit
        offsets, rows, distances = tp.radius_search(*self._pair, radius, **self._options)
        return self._found(np.arange(self._count).repeat(np.diff(offsets)), rows, distances)

    def _joined_mask(self, masks: Sequence[Any] | None) -> Rows | None:
        parts = [optional_array("mask", mask) for mask in (() if masks is None else masks)]
        if all(part is None for part in parts):
            return None
        shapes = [(self._count, size) for size in np.diff(self._starts).tolist()]
        if len(parts) != len(shapes):
            raise InputError(f"masks must have an entry for each of the {len(shapes)} sets, not {len(parts)}")
        filled = []
        for part, shape in zip(parts, shapes, strict=True):
            if part is not None and part.shape != shape:
                raise InputError(
                    f"mask must have an entry for each pair, the shape {shape}, not {part.shape}"
                )
            filled.append(np.ones(shape, bool) if part is None else part)
        return np.hstack(filled) if len(filled) > 1 else filled[0]

    def _found(self, queries: Rows, rows: Rows, distances: Rows) -> Found:
        if self._squared:
            distances = np.square(distances, dtype=np.float64)
            if self._pair is not None and self._pair[0].dtype == np.uint8:
                distances = np.rint(distances)
        images = self._starts.searchsorted(rows, "right") - 1
        return Found(queries, rows - self._starts[images], images, distances, self._count)

    def _nothing(self) -> Found:
        none = np.empty(0, np.int64)
        return Found(none, none, none, none, self._count)
