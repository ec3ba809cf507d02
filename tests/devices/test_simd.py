import numpy as np
import pytest

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32, i64, kernel, u8
from tiepoint.devices.cpu.signatures import In1, In2, Out1, Out2
from tiepoint.devices.plans import aligned_empty

LANES = 32
BYTES = 4 * LANES
RANDOM = np.random.default_rng(0)


@helper
def formula(a, b):
    result = simd.sqrt(simd.absolute(a)) / (b * b + f32(1)) - simd.floor(a)
    result += simd.select(a < b, simd.rint(-b), f32(2))
    return simd.minimum(result, f32(3)) * simd.maximum(a, b)


@kernel
def float_operations(a: In1[f32], b: In1[f32], out: Out2[f32], folded: Out1[np.float64]):
    x, y = simd.load(a, 0, LANES), simd.load(b, 0, LANES)
    simd.store(out, 0, formula(x, y))
    for lane in range(LANES):
        simd.store_one(out, LANES + lane, formula(x[lane], simd.load_one(b, lane)))
    simd.store(out, 2 * LANES, simd.fma(x, y, -(x * y)))
    folded[0], folded[1], folded[2] = simd.total(x), simd.largest(x), simd.smallest(x)
    folded[3] = simd.mask_bits((x >= y) & ~(x > 2))


def test_float_operations_equal_numpys_bit_for_bit():
    a, b = RANDOM.normal(0, 3, (2, LANES)).astype(np.float32)
    out = np.empty((3, LANES), np.float32)
    float_operations(a, b, out, folded := np.empty(4))
    total, largest, smallest, bits = folded
    expected = np.sqrt(abs(a)) / (b * b + 1) - np.floor(a) + np.where(a < b, np.rint(-b), 2)
    np.testing.assert_array_equal(out[:2], [np.minimum(expected, 3) * np.maximum(a, b)] * 2)
    np.testing.assert_array_equal(out[2], a.astype(float) * b - a * b)  # only a fused product shows this
    assert (largest, smallest, total) == (a.max(), a.min(), pytest.approx(a.sum(), abs=1e-4))
    assert bits == sum(1 << int(lane) for lane in np.flatnonzero((a >= b) & (a <= 2)))


@kernel
def integer_operations(a: In1[u8], b: In1[u8], out: Out2[u8], dots: Out2[i32], zeros: Out1[i64]):
    x, y = simd.load(a, 0, BYTES), simd.load(b, 0, BYTES)
    simd.store(out, 0, simd.minimum(x, y) + y)
    simd.store(out, 4 * LANES, simd.maximum(x, y) - y)
    simd.store(out, 8 * LANES, simd.popcount(x ^ y) | (x >> 7 << 4))
    simd.store(out, 12 * LANES, simd.convert(simd.convert(simd.convert(x, f32) * 0.5, i32), u8))
    first, second = simd.reinterpret(x, i32), simd.reinterpret(y, i32)
    simd.store(dots, 0, simd.dot_bytes(simd.lane_numbers(LANES), first, second))
    simd.store(dots, LANES, simd.dot_shorts(simd.splat(i32(1), LANES), first, second[0]))
    simd.store(dots, 2 * LANES, simd.dot_unsigned_bytes(simd.lane_numbers(LANES), first, second))
    zeros[0] = simd.trailing_zeros(40)


def test_integer_operations_equal_numpys():
    a, b = RANDOM.integers(0, 256, (2, 4 * LANES), np.uint8)
    out, dots = np.empty((4, 4 * LANES), np.uint8), np.empty((3, LANES), np.int32)
    integer_operations(a, b, out, dots, zeros := np.zeros(1, np.int64))
    assert zeros[0] == 3
    wide = a.astype(int)
    expected = [
        np.minimum(a, b) + b,
        np.maximum(wide - b, 0),
        np.bitwise_count(a ^ b) | (a >> 7 << 4),
        a // 2,
    ]
    np.testing.assert_array_equal(out, expected)
    np.testing.assert_array_equal(dots[0], (wide * b.view(np.int8)).reshape(-1, 4).sum(1) + np.arange(LANES))
    np.testing.assert_array_equal(
        dots[1], a.view(np.int16).reshape(-1, 2) @ b.view(np.int16)[:2].astype(int) + 1
    )
    np.testing.assert_array_equal(dots[2], (wide * b).reshape(-1, 4).sum(1) + np.arange(LANES))


@kernel
def lane_moves(values: In1[f32], offsets: In1[i32], out: Out2[f32]):
    simd.prefetch(values, 1000)
    where = simd.load(offsets, 0, 8)
    pairs = simd.gather_pairs(values, 3, where - 3)
    simd.store(out, 0, simd.join(simd.gather(values, where), simd.odds(pairs)))
    simd.store(out, 16, simd.interleave(simd.evens(pairs), simd.lane_range(pairs, 3, 8)))


def test_lanes_move_where_they_should():
    values, offsets = RANDOM.random(50, np.float32), RANDOM.integers(0, 49, 8, np.int32)
    out = np.empty((2, 16), np.float32)
    lane_moves(values, offsets, out)
    pairs = np.stack([values[offsets], values[offsets + 1]])
    np.testing.assert_array_equal(out[0], pairs.ravel())
    np.testing.assert_array_equal(out[1], np.stack([pairs[0], pairs.T.ravel()[3:11]], 1).ravel())


@kernel
def bit_operations(words: In2[i64], byte: int, out: Out1[i64]):
    a, b, c = simd.load(words, 0, 8), simd.load(words, 8, 8), simd.load(words, 16, 8)
    simd.stream(out, 0, simd.logic(a, b, c, 0xCA))
    simd.store(out, 8, simd.convert(simd.set_bits(byte), i64))


def test_operations_on_bits():
    (a, b, c), out = (words := RANDOM.integers(-(2**63), 2**63, (3, 8))), aligned_empty(16, np.int64)
    bit_operations(words, 0b1010_0110, out)
    np.testing.assert_array_equal(out[:12], [*(a & b | ~a & c), 1, 2, 5, 7])
