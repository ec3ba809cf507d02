"""Each extractor matches the Oxford scenes as well as docs/performance.md says."""

from functools import partial

import pytest

import tiepoint as tp
from benchmarks.oxford import match_quality
from support import data_path


@pytest.mark.parametrize(
    ("extractor", "stated_right", "stated_precision"),
    [(tp.SIFT, 22_022, 0.921), (tp.ORB, 18_203, 0.920), (tp.AKAZE, 27_198, 0.940)],
)
def test_right_matches_and_their_share(extractor, stated_right, stated_precision):
    """A gain fails too, until the figures are raised, so that it cannot hide a later loss."""
    extract = partial(extractor(max_features=4096).extract, device="cpu")
    right, precision = match_quality(data_path("oxford"), extract, "cpu")
    assert right == pytest.approx(stated_right, rel=0.01)
    assert precision == pytest.approx(stated_precision, abs=0.002)
