"""Views of a caller's arrays for CPU kernels."""

from typing import Any

from numpy.typing import NDArray


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view with which writable and read-only inputs share one compiled kernel."""
    view = array.view()
    view.flags.writeable = False
    return view
