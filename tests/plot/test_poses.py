import numpy as np
import pytest
from matplotlib.figure import Figure

import tiepoint as tp
from tiepoint import plot

PATH = np.array([[x, 0.01 * x, x * x, 0, 0, 0, 1] for x in range(5)])


def test_links_join_the_right_poses_in_the_plane_of_the_motion():
    ax, other = Figure().subplots(), PATH + np.eye(7)[0]
    assert plot.trajectory(tp.Trajectory(PATH), [[4, 1]], other=other, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "z")
    np.testing.assert_array_equal(ax.collections[0].get_segments(), [[[4, 16], [2, 1]]])


@pytest.mark.parametrize("links", [[[5, 0]], [[0, -1]], [[0.5, 1]], [1, 2]])
def test_bad_links(links):
    with pytest.raises(tp.InputError, match="links must be"):
        plot.trajectory(PATH, links, ax=Figure().subplots())
