import re

import numpy as np
import pytest
from PIL import Image

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.plans import Workspace
from tiepoint.images.frame import take_frame
from tiepoint.images.intensity import cpu, gpu


def intensity(device, image, mask=None, value_range=None):
    call = Call(device)
    frame = take_frame(call, image, mask, value_range)
    field = Field(0, np.float32, frame.shape)
    if call.gpu is None:
        return field.view(cpu.intensity(frame, Workspace()))
    with call.queue() as queue:
        out = queue.allocate(field.end)
        gpu.intensity(queue, frame, None if mask is None else queue.borrow(frame.mask), out)
        return queue.read(out, field)[0]


@pytest.mark.parametrize("channels", [3, 4])
def test_colour_becomes_pillows_grey(device, channels):
    image = np.random.default_rng(0).integers(0, 256, (31, 45, channels), np.uint8)
    grey = np.asarray(Image.fromarray(image).convert("L"))
    np.testing.assert_array_equal(intensity(device, image), grey)
    np.testing.assert_allclose(intensity(device, image / 255, value_range=(0, 1)), grey, atol=0.51)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">u2", "i2", "i4", "u8", "f2", "f4", "f8"])
def test_other_dtypes_span_the_percentiles_of_their_unmasked_pixels(device, dtype):
    random = np.random.default_rng(1)
    image = (
        random.normal(0, 1, (300, 401)) * (20 if dtype == "i1" else 900) + (5000 if "u" in dtype else 0)
    ).astype(dtype)
    mask = random.random(image.shape) < 0.8
    values = image.astype(float)
    low, high = (
        np.percentile(values[mask], 0.01, method="lower"),
        np.percentile(values[mask], 99.99, method="higher"),
    )
    np.testing.assert_allclose(
        intensity(device, image, mask), 255 * (values - low) / (high - low), atol=1 / 500
    )


def test_an_almost_blank_image_spans_its_minimum_to_its_maximum(device):
    image = np.zeros((200, 200), bool)
    image[5, 5] = True
    np.testing.assert_array_equal(intensity(device, image), 255 * image)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("dtype", "low", "high", "no_data"),
    [
        ("f4", 0, 1, -9999),
        ("f8", -40, 3000, -9999),
        ("f4", 100, 900, -3.4028235e38),
        ("f4", -1, 1, 9.96921e36),
        ("f4", 290, 300, 0),
        ("i2", 0, 2000, -32768),
        ("u2", 0, 4095, 65535),
    ],
)
@pytest.mark.parametrize("columns", [1, 150])
def test_a_no_data_value_gets_a_warning_unless_it_is_dealt_with(device, dtype, low, high, no_data, columns):
    image = np.random.default_rng(2).uniform(low, high, (120, 200)).astype(dtype)
    intensity(device, image)
    image[:, :columns] = no_data
    with pytest.warns(UserWarning, match=re.escape(f"holds {no_data:g}, ") + ".*mask="):
        intensity(device, image)
    intensity(device, image, image != image[0, 0])
    intensity(device, image, value_range=(low, high))


@pytest.mark.filterwarnings("error")
def test_a_backdrop_saturation_or_two_levels_are_no_missing_data(device):
    noise = np.random.default_rng(3).random((120, 200))
    left = np.indices(noise.shape)[1] < 60
    for image in (
        left * (100 + 155 * noise),
        (noise * 1e5).clip(max=65535),
        left * 65535.0,
        noise - 9999 * left,
    ):
        intensity(device, image)
