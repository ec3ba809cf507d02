"""Odd arrays, arguments and bytes."""

import os

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

REAL_DTYPES = [
    np.dtype(code) for code in ("?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")
]
EXTREMES = [0.0, np.nan, np.inf, -np.inf, 1e100, -1e38, 1e15, 1e-30, 1e-310]


def examples(count):
    """Settings for so many examples, times TIEPOINT_TEST_EFFORT."""
    return settings(max_examples=count * int(os.environ.get("TIEPOINT_TEST_EFFORT", 1)))


def _unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    moved[...] = array
    return moved


LAYOUTS = {
    "swapped bytes": lambda array: array.astype(array.dtype.newbyteorder()),
    "columns first": np.asfortranarray,
    "backwards": lambda array: np.flip(np.flip(array).copy()),
    "with gaps": lambda array: array.repeat(2, axis=-1)[..., ::2],
    "unaligned": _unaligned,
    "read-only": lambda array: np.broadcast_to(array, array.shape),
}


@st.composite
def laid_out(draw, array):
    """The same values and type, elsewhere in memory."""
    for name in draw(st.lists(st.sampled_from(list(LAYOUTS)), max_size=2, unique=True)):
        array = LAYOUTS[name](array)
    return array


@st.composite
def noise(draw, shape, dtypes=REAL_DTYPES):
    """Random whole numbers, with few or many ties, in any dtype and layout."""
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    values = random.integers(0, draw(st.sampled_from([128, 2, 4, 1])), shape)
    return draw(laid_out(values.astype(draw(st.sampled_from(dtypes)))))


@st.composite
def spoiled(draw, array):
    """A valid array with another shape, dtype or scale, or with extreme values."""
    # Often it keeps its shape and dtype, or a call's other arrays would have it refused at the first check.
    cuts = draw(st.just(...) | st.tuples(*(st.just(slice(None)) | st.slices(side) for side in array.shape)))
    dtype = draw(st.just(array.dtype) | st.sampled_from([float, *REAL_DTYPES]))
    values, extreme = array[cuts].astype(float, order="C"), draw(st.sampled_from(EXTREMES))
    with np.errstate(all="ignore"):
        if draw(st.booleans()):
            values *= extreme
        else:
            values.flat[draw(st.slices(values.size))] = extreme
        return draw(laid_out(values.astype(dtype)))


# No text has a slash or a dot, so that as a path it stays in the working folder.
AWKWARD = [
    *(None, True, 0, -1, 2, 2**31, 2**63, 10**400, 0.5, 1j, 1e308, *EXTREMES),
    *(np.float16(3), np.float32(1e38), np.int8(127), np.uint64(2**64 - 1)),
    *("", "x", "a\0b", "\ud800", "x" * 5000, b"x", print, range(3), {1: 2}),
    *((), (1,), (2, 1), (2**40, 2**40), (np.nan, np.inf), ("a", "b"), [None, None], [[]], [[1, 2], [3]]),
    *map(np.zeros, [(), 0, 2, (0, 2), (2, 0), (1, 1), (3, 3), (4, 4, 0), (2, 2, 2, 2)]),
    *(np.zeros((3, 2), dtype) for dtype in (complex, str, object, "M8[s]", "i,i")),
]
any_arrays = hnp.arrays(
    st.sampled_from(REAL_DTYPES), hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=7)
)


@st.composite
def damaged(draw, whole, pieces=st.binary(max_size=4)):  # noqa: B008
    """Bytes with a few stretches replaced, and perhaps cut short."""
    data = bytearray(whole)
    for _ in range(draw(st.integers(1, 3))):
        # Headers lie at the start, and directories at the end.
        at = draw(st.integers(-200, 200) | st.integers(0, len(whole))) % len(whole)
        piece = draw(pieces)
        data[at : at + draw(st.just(len(piece)) | st.integers(0, 8))] = piece
    return bytes(data[: draw(st.none() | st.none() | st.integers(0, len(whole)))])
