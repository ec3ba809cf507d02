"""The kinds of error that models have."""

from tiepoint.devices.gpu.program import constants_of
from tiepoint.geometry.model import Family
from tiepoint.geometry.models import pose_constants

TRANSFER = Family("transfer", ("pairs.h", "transfer.h"), maps_points=True)
EPIPOLAR = Family("epipolar", ("pairs.h", "triples.h"), maps_points=False)

_RAYS, _CONSTANTS = ("triples.h", "rays.h"), constants_of(pose_constants)
RELATIVE = Family("relative", (*_RAYS, "five_point.h"), False, 6, _CONSTANTS, cameras=2)
ABSOLUTE = Family("absolute", _RAYS, True, 6, _CONSTANTS, cameras=1)
