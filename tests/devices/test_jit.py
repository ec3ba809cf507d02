"""How arguments reach a kernel, and errors come back."""

import sys
from typing import NamedTuple

import numpy as np
import pytest

from tiepoint.devices.cpu.jit import f32, f64, kernel
from tiepoint.devices.cpu.signatures import AnyPixel, In1, In3, Out1, signatures_of


class Options(NamedTuple):
    gain: f32
    negate: bool
    table: In1[f64]


@kernel
def report(image: In3[AnyPixel], options: Options, place: tuple[int, tuple[int, float]], out: Out1[f64]):
    y, (x, offset) = place
    value = image[y, x, 1] * options.gain + options.table[1] + offset
    out[0], out[1], out[2] = -value if options.negate else value, image.itemsize, image.shape[1]


def arguments(dtype=np.uint8):
    image = np.arange(24, dtype=dtype).reshape(2, 4, 3)
    return [image, Options(0.5, np.True_, np.array([0, 100.0])), (np.int32(1), (2, 1 / 3)), np.zeros(3)]


def test_each_signature_gets_its_arguments_and_keeps_none():
    for dtype in (np.uint16, np.float32, np.uint8, np.uint16):
        given = arguments(dtype)
        given[0].flags.writeable = False
        references = sys.getrefcount(given[0])
        report(*given)
        after = sys.getrefcount(given[0])
        assert given[-1].tolist() == [-(19 * 0.5 + 100 + 1 / 3), given[0].itemsize, 4]
        assert after == references


def test_an_unaligned_array_is_read():
    given = arguments(np.float32)
    given[0] = np.frombuffer(b"\0" + given[0].tobytes(), np.float32, offset=1).reshape(2, 4, 3)
    report(*given)
    assert given[-1][0] == -(19 * 0.5 + 100 + 1 / 3)


@pytest.mark.parametrize(
    ("index", "value"),
    [
        (0, np.zeros((2, 4, 3), np.int8)),
        (0, np.zeros((2, 4, 3), ">u2")),
        (0, np.zeros((2, 4), np.uint8)),
        (0, np.zeros((2, 8, 3), np.uint8)[:, ::2]),
        (0, None),
        (2, (1.5, (2, 0.0))),
        (2, (1 << 64, (2, 0.0))),
        (2, (1, (2, "0"))),
        (2, (1, (2,))),
        (2, [1, (2, 0.0)]),
        (3, np.zeros(3, np.int64)),
        (3, np.frombuffer(bytes(24))),
    ],
)
def test_an_argument_of_another_type_never_reaches_the_kernel(index, value):
    report(*arguments())
    given = arguments()
    given[index] = value
    with pytest.raises(TypeError, match=r"the kernel report takes \(In3\[u8\]"):
        report(*given)
    assert not given[-1].any()


@kernel
def use_scratch(length: int, out: Out1[f64]):
    scratch = np.zeros((2, length))
    row = scratch[1] if out[0] else out
    row[0] += 7
    out[1], out[2] = scratch[1, 0], scratch.ctypes.data % 64


def test_scratch_memory_starts_on_a_cache_line_and_its_lack_is_an_error():
    use_scratch(5, out := np.ones(3))
    assert out.tolist() == [1, 7, 0]
    with pytest.raises(MemoryError):
        use_scratch(1 << 55, out)


def test_a_parameter_must_have_a_type():
    with pytest.raises(TypeError, match="value without a type"):
        signatures_of(lambda value: None)
