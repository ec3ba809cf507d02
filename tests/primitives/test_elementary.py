import numpy as np

from tiepoint.devices.cpu.jit import f32, kernel
from tiepoint.devices.cpu.signatures import In1, Out2
from tiepoint.primitives.elementary.cpu import direction_of, power_of_two, unit_vector


@kernel
def evaluate(x: In1[f32], y: In1[f32], out: Out2[f32]):
    for i in range(len(x)):
        out[0, i], out[1, i] = direction_of(x[i], y[i]), power_of_two(y[i])
        out[2, i], out[3, i] = unit_vector(x[i])


def test_the_functions_are_close_to_numpys():
    x, y = np.random.default_rng(0).normal(0, [[400], [20]], (2, 5000)).astype(np.float32)
    x[:2500] /= 20
    out = np.empty((4, len(x)), np.float32)
    evaluate(x, y, out)
    x, y = x.astype(float), y.astype(float)
    np.testing.assert_allclose(360 * out[0], np.degrees(np.arctan2(y, x)) % 360, atol=1e-3)
    np.testing.assert_allclose(out[1], 2**y, rtol=5e-7)
    np.testing.assert_allclose(out[2:], [np.cos(np.radians(x)), np.sin(np.radians(x))], atol=3e-7)
