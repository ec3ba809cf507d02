"""Whatever an argument is, a public call gives a result or a TiepointError, and layout changes nothing."""

import inspect
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiepoint as tp
from properties.calls import CALLS, COMPUTING, OPENCV, call, parameters
from properties.strategies import AWKWARD, LAYOUTS, any_arrays, examples, spoiled
from results import leaves
from support import DEVICES
from tiepoint import plot
from tiepoint.compat import matlab

pytestmark = pytest.mark.usefixtures("folder")


def arrays_of(name):
    return {key: value for key, value in CALLS[name][1].items() if isinstance(value, np.ndarray)}


def on_devices(names):
    """The calls that take arrays, with each device that they can be sent to."""
    return [
        (name, device)
        for name in filter(arrays_of, names)
        for device in (DEVICES if "device" in parameters(name) else ["cpu"])
    ]


def test_every_public_function_has_its_call():
    public = {name: getattr(module, name) for module in (tp, plot, matlab) for name in module.__all__}
    functions = {name for name, value in public.items() if inspect.isfunction(value)}
    assert functions - CALLS.keys() == {"available_devices", "release_memory"}  # these take no arguments


# OpenCV's interface answers an argument of the wrong type with Python's own errors.
@pytest.mark.parametrize("name", [name for name in CALLS if name not in OPENCV])
def test_an_awkward_value_for_each_argument(name):
    if name == "collect":
        pytest.importorskip("h5py")
    call(name, "cpu")  # or every value could be refused for the sake of another argument
    escaped = []
    for parameter in parameters(name):
        for value in AWKWARD:
            try:
                call(name, "cpu", **{parameter: value})
            except tp.TiepointError:
                pass
            except Exception as error:
                escaped.append(f"{parameter}={value!r:.40}: {error!r:.100}")
    assert not escaped


@pytest.mark.parametrize(("name", "device"), on_devices(CALLS))
@examples(8)
@given(data=st.data())
def test_odd_shapes_dtypes_and_values(device, name, data):
    key, array = data.draw(st.sampled_from(list(arrays_of(name).items())))
    for odd in (data.draw(spoiled(array)), data.draw(any_arrays)):
        before = odd.copy()
        with suppress(tp.TiepointError):
            call(name, device, **{key: odd})
        np.testing.assert_array_equal(odd, before)


@pytest.mark.parametrize(("name", "device"), on_devices(COMPUTING | OPENCV))
def test_byte_order_strides_and_alignment_change_nothing(device, name):
    expected = leaves(call(name, device))
    for layout, move in LAYOUTS.items():
        found = call(name, device, **{key: move(array) for key, array in arrays_of(name).items()})
        for leaf, wanted in zip(leaves(found), expected, strict=True):
            np.testing.assert_array_equal(leaf, wanted, layout)


def test_a_native_byte_order_may_be_spelt_out():
    """As it is in big-endian data that was swapped."""
    swap = LAYOUTS["swapped bytes"]
    for name in filter(arrays_of, COMPUTING | OPENCV):
        found = call(name, "cpu", **{key: swap(swap(array)) for key, array in arrays_of(name).items()})
        for leaf, wanted in zip(leaves(found), leaves(call(name, "cpu")), strict=True):
            np.testing.assert_array_equal(leaf, wanted, name)


def test_a_whole_result_is_no_array_and_the_error_names_its_parts():
    features = tp.Features([[1, 2]])
    with pytest.raises(tp.InputError, match=r"not Features; give one of its \.xy"):
        tp.find_homography(features, features)
