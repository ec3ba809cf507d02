"""The examples in docstrings run, and print what they say."""

import doctest
import importlib

import matplotlib
import numpy as np
import pytest

import tiepoint as tp
from tiepoint.devices.program import PACKAGE

MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", MODULES)
def test_examples(module):
    matplotlib.use("agg")
    failed, attempted = doctest.testmod(importlib.import_module(module), extraglobs={"np": np, "tp": tp})
    assert attempted and not failed
