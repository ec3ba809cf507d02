"""Each extractor matches the Oxford scenes as well as OpenCV's does."""

from functools import partial

import pytest

import tiepoint as tp
from benchmarks.oxford import match_quality
from support import data_path


@pytest.mark.parametrize(
    ("extractor", "least_right", "least_precision"),
    [(tp.SIFT, 20_000, 0.90), (tp.ORB, 17_857, 0.905), (tp.AKAZE, 11_018, 0.912)],
)
def test_right_matches_and_their_share(extractor, least_right, least_precision):
    extract = partial(extractor(max_features=4096).extract, device="cpu")
    right, precision = match_quality(data_path("oxford"), extract, "cpu")
    assert right >= least_right
    assert precision >= least_precision
