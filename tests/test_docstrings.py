"""The examples in docstrings run, and print what they say."""

import doctest
import importlib

import matplotlib
import numpy as np
import pytest

import tiepoint as tp
from support import modules_with


@pytest.mark.parametrize("module", modules_with(".*>>>"))
def test_examples(module):
    matplotlib.use("agg")
    failed, attempted = doctest.testmod(importlib.import_module(module), extraglobs={"np": np, "tp": tp})
    assert attempted and not failed
