"""The elementary functions for CPU kernels, on float32 scalars or vectors."""

from tiepoint.devices.cpu import simd
from tiepoint.devices.cpu.jit import f32, helper, i32
from tiepoint.devices.cpu.simd import Vector, fma, select
from tiepoint.primitives.elementary import ATAN, COSINE, EXP2, SINE


@helper
def direction_of(x: Vector, y: Vector) -> Vector:
    """atan2(y, x) in turns, from 0 to 1 inclusive; 0 for the zero vector."""
    width, height = simd.absolute(x), simd.absolute(y)
    slope = simd.minimum(width, height) / simd.maximum(simd.maximum(width, height), f32(1e-30))
    s = slope * slope
    turns = slope * fma(fma(fma(fma(ATAN[4], s, ATAN[3]), s, ATAN[2]), s, ATAN[1]), s, ATAN[0])
    turns = select(height > width, f32(0.25) - turns, turns)
    turns = select(x < f32(0), f32(0.5) - turns, turns)
    return select(y < f32(0), f32(1) - turns, turns)


@helper
def power_of_two(x: Vector) -> Vector:
    """2^x, with x held to ±126."""
    x = simd.minimum(simd.maximum(x, f32(-126)), f32(126))
    whole = simd.rint(x)
    f = x - whole
    upper = fma(fma(fma(EXP2[6], f, EXP2[5]), f, EXP2[4]), f, EXP2[3])
    fraction = fma(fma(fma(upper, f, EXP2[2]), f, EXP2[1]), f, EXP2[0])
    exponent = simd.convert(fma(whole, f32(1 << 23), f32(127 << 23)), i32)
    return fraction * simd.reinterpret(exponent, f32)


@helper
def unit_vector(degrees: Vector) -> tuple[Vector, Vector]:
    """The cosine and sine of an angle, which is held to ± a million degrees."""
    degrees = simd.minimum(simd.maximum(degrees, f32(-1e6)), f32(1e6))
    quarters = simd.rint(degrees * f32(1 / 90))
    x = fma(quarters, f32(-90), degrees) * f32(0.017453292519943295)
    s = x * x
    sine = x * fma(fma(fma(fma(SINE[4], s, SINE[3]), s, SINE[2]), s, SINE[1]), s, SINE[0])
    cosine = fma(fma(fma(fma(COSINE[4], s, COSINE[3]), s, COSINE[2]), s, COSINE[1]), s, COSINE[0])
    quadrant = simd.convert(quarters, i32)
    odd, opposite = (quadrant & 1) != 0, (quadrant & 2) != 0
    cosine, sine = select(odd, -sine, cosine), select(odd, cosine, sine)
    return select(opposite, -cosine, cosine), select(opposite, -sine, sine)
