"""The start of `parallax` on a GPU: the search for a dominant plane, which usually ends the matter."""

from tiepoint.devices.gpu.interface import Queue
from tiepoint.devices.gpu.program import Program
from tiepoint.geometry.constants import PLANE_SAMPLES
from tiepoint.geometry.models.homography import HOMOGRAPHY
from tiepoint.geometry.on_device import SHARED_CONSTANTS, DeviceSearches

_ITEMS = 256

_PROGRAM = Program(
    ["geometry/double.h", "geometry/search.h", "geometry/models/parallax.cl"],
    SHARED_CONSTANTS | {"ITEMS": _ITEMS, "PLANE_SAMPLE_SIZE": HOMOGRAPHY.sample_size},
)
PROGRAMS = [_PROGRAM]


def start_planes(queue: Queue, searches: DeviceSearches) -> None:
    """Queue the search for a plane among the inliers of each set."""
    queue.launch(_PROGRAM, "begin_planes", searches.sets, _ITEMS, searches.memory, searches.shift)
    searches.try_rounds(queue, HOMOGRAPHY, 2 * searches.sets, [PLANE_SAMPLES])
