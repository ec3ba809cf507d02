"""Comparing what public calls return."""

import base64
import dataclasses
from xml.etree import ElementTree

import numpy as np
from numpy.testing import assert_array_equal

from tiepoint.compat import cv2
from tiepoint.devices.call import to_host


def assert_same(found, expected, name=""):
    """Two records or arrays are equal in every bit and dtype, wherever their arrays lie."""
    if hasattr(expected, "ndim"):
        assert found.ndim == expected.ndim, name
        assert_array_equal(to_host(found), to_host(expected), name, strict=True)
    elif dataclasses.is_dataclass(expected):
        assert type(found) is type(expected), name
        for field, value in vars(expected).items():
            assert_same(getattr(found, field), value, field)
    else:
        assert (type(found), found) == (type(expected), expected), name


def leaves(result):
    """The arrays and plain values in a result."""
    if isinstance(result, cv2.KeyPoint | cv2.DMatch):
        return [getattr(result, name, None) for name in ("pt", "angle", "queryIdx", "trainIdx", "distance")]
    if dataclasses.is_dataclass(result):
        result = list(vars(result).values())
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


def vtu_arrays(path):
    """The arrays of a file for ParaView, by name."""
    arrays = {}
    for array in ElementTree.parse(path).iter("DataArray"):
        data = base64.b64decode(array.text)
        assert int.from_bytes(data[:8], "little") == len(data) - 8
        values = np.frombuffer(data[8:], array.get("type").lower())
        arrays[array.get("Name")] = values.reshape(-1, int(array.get("NumberOfComponents"))).squeeze()
    return arrays
