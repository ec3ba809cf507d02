"""The two nearest rows under L2, for uint8 descriptors on the CPU.

A panel of queries, one in each lane, meets the train rows in turn, so no sum crosses lanes. Rows are held
as int32 words, and ‖q − t‖² = term(q) + term(t) − 2·product(q, t), with the product that suits the CPU:

- With VNNI a word is four bytes, and the product is Σ (q − 128)·t, since one operand must be signed.
- With Arm's dot products a word is four bytes too, and the product is Σ q·t.
- Otherwise a word is two int16, and the product is Σ (q₀ + t₁)(q₁ + t₀) over pairs of words (Winograd,
  1968). That halves the multiplications, which fewer ports can do than additions.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import helper, i32, kernel, parallel_kernel
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2, Out3
from tiepoint.devices.cpu.simd import Vector
from tiepoint.devices.cpu.team import in_parallel
from tiepoint.devices.plans import Workspace, checkout
from tiepoint.devices.sizes import round_up
from tiepoint.matching.cpu.nearest_two import (
    PANEL,
    TRAIN_ROWS,
    Ints,
    keep_two,
    none_yet,
    query_grain,
    store_nearest,
    with_run,
)

CHUNK = 16  # rows are padded to a multiple of this many words
NONE = np.int32(2**31 - 1)  # the key of no row
SIGNS = np.int32(-0x7F7F7F80)  # 0x80 in each byte

if simd.HAS_VNNI or simd.HAS_UNSIGNED_DOTS:
    ELEMENT: Any = np.uint8
    QUERY_FLIP, dot = (SIGNS, simd.dot_bytes) if simd.HAS_VNNI else (np.int32(0), simd.dot_unsigned_bytes)

    @helper
    def products(panel: Ints, train: Ints, row: int) -> tuple[Vector, ...]:
        words = train.shape[1]
        step = words if TRAIN_ROWS > 1 else 0  # sums that are not used are not compiled either
        sums0 = sums1 = sums2 = sums3 = simd.splat(i32(0), PANEL)
        for word in range(words):
            queries, at = simd.load(panel, word * PANEL, PANEL), row * words + word
            sums0 = dot(sums0, simd.load_one(train, at), queries)
            sums1 = dot(sums1, simd.load_one(train, at + step), queries)
            sums2 = dot(sums2, simd.load_one(train, at + 2 * step), queries)
            sums3 = dot(sums3, simd.load_one(train, at + 3 * step), queries)
        return sums0, sums1, sums2, sums3

    @helper
    def terms_of(chunk: Vector) -> tuple[int, int]:
        """As a query Σ x². As a train row the same, or with VNNI Σ x·(x − 256)."""
        zero = simd.splat(i32(0), CHUNK)
        middle, step = dot(zero, chunk, chunk ^ QUERY_FLIP), dot(zero, chunk, QUERY_FLIP)
        return simd.total(middle - step), simd.total(middle + step)

else:
    ELEMENT = np.int16
    QUERY_FLIP = np.int32(0)

    @helper
    def add_pair(sums: Vector, panel: Ints, word: int, train: Ints, at: int) -> Vector:
        left = simd.load(panel, word * PANEL, PANEL) + simd.load_one(train, at + 1)
        right = simd.load(panel, (word + 1) * PANEL, PANEL) + simd.load_one(train, at)
        return simd.dot_shorts(sums, left, right)

    @helper
    def products(panel: Ints, train: Ints, row: int) -> tuple[Vector, ...]:
        words = train.shape[1]
        sums = simd.splat(i32(0), PANEL)
        for word in range(0, words, 4):
            sums = add_pair(sums, panel, word, train, row * words + word)
            sums = add_pair(sums, panel, word + 2, train, row * words + word + 2)
        return (sums,)

    @helper
    def terms_of(chunk: Vector) -> tuple[int, int]:
        """Σ (x₀ + x₁)², as a query and as a train row."""
        pairs = simd.evens(chunk) + simd.odds(chunk)
        term = simd.total(simd.dot_shorts(pairs & 0, pairs, pairs))
        return term, term


@kernel
def fill_terms(rows: In2[i32], as_train: bool, terms: Out1[i32]) -> None:
    words = rows.shape[1]
    for row in range(rows.shape[0]):
        term = 0
        for word in range(0, words, CHUNK):
            of_query, of_train = terms_of(simd.load(rows, row * words + word, CHUNK))
            term += of_train if as_train else of_query
        simd.store_one(terms, row, term)


@helper
def scan_run(panel: Ints, train: Ints, keys: Ints, first: int, stop: int, bits: int) -> tuple[Vector, Vector]:
    """Each query's two least keys in a run."""
    best = second = simd.splat(NONE, PANEL)
    for row in range(first, stop, TRAIN_ROWS):
        sums = products(panel, train, row)
        for i in range(TRAIN_ROWS):
            best, second = keep_two(best, second, simd.load_one(keys, row + i) - (sums[i] << bits + 1))
    return best, second


@parallel_kernel
def search(
    start: int,
    stop: int,
    query: In2[i32],
    train: In2[i32],
    keys: In1[i32],
    bits: int,
    panels: Out2[i32],
    found: Out3[i32],
) -> None:
    """The scores that this finds are term(t) − 2·product."""
    words, trains, run = query.shape[1], len(keys), 1 << bits
    for first_query in range(start, stop, PANEL):
        panel = panels[first_query // PANEL]
        for lane in range(PANEL):
            for word in range(words):
                value = simd.load_one(query, (first_query + lane) * words + word)
                simd.store_one(panel, word * PANEL + lane, value ^ QUERY_FLIP)
        nearest = none_yet(NONE >> bits)
        for first in range(0, trains, run):
            least = scan_run(panel, train, keys, first, min(first + run, trains), bits)
            nearest = with_run(nearest, least, first, bits)
        store_nearest(found, first_query, nearest)


def pack(space: Workspace, rows: NDArray[np.uint8], as_train: bool) -> tuple[Ints, Ints]:
    """The rows as words, padded with zeros both ways, and their terms."""
    count, width = rows.shape
    name, multiple = ("train", TRAIN_ROWS) if as_train else ("query", PANEL)
    shape = round_up(count, multiple), round_up(width, CHUNK * 4 // np.dtype(ELEMENT).itemsize)
    packed = space.array(name, shape, ELEMENT)
    packed[:count, :width] = rows
    packed[:count, width:] = packed[count:] = 0
    words, terms = packed.view(np.int32), np.empty(len(packed), np.int32)
    fill_terms(words, as_train, terms)
    return words, terms


def nearest_two(query: NDArray[np.uint8], train: NDArray[np.uint8]) -> tuple[Ints, Ints]:
    """(2, N) indices, -1 where there is none, and (2, N) squared distances."""
    count, width = query.shape
    # A key has the bits that a signed score leaves for a row's place in its run: 7 at a width of 128.
    bits = 31 - (2 * 255**2 * width).bit_length()
    with checkout("matching", Workspace) as space:
        queries, query_terms = pack(space, query, as_train=False)
        trains, train_terms = pack(space, train, as_train=True)
        keys = train_terms << bits | np.arange(len(trains), dtype=np.int32) & (1 << bits) - 1
        keys[len(train) :] = NONE  # only VNNI pads the train rows, and its product with zeros is 0
        panels = space.array("panels", (len(queries) // PANEL, queries.shape[1] * PANEL), np.int32)
        found = np.empty((2, 2, len(queries)), np.int32)
        grain = query_grain(train.nbytes)
        in_parallel(search, len(queries), queries, trains, keys, bits, panels, found, grain=grain)
    indices, scores = found[..., :count]
    return indices, scores + query_terms[:count]
