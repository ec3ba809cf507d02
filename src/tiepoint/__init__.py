"""Fast features, exact matching and robust geometry, with the same answer on CPU, CUDA and OpenCL."""

from tiepoint.devices.device import Device
from tiepoint.devices.plans import release_memory
from tiepoint.devices.registry import available_devices
from tiepoint.errors import DeviceError, InputError, NoFitError, TiepointError
from tiepoint.features.record import Features

__version__ = "0.1.0"

__all__ = [
    "Device",
    "DeviceError",
    "Features",
    "InputError",
    "NoFitError",
    "TiepointError",
    "available_devices",
    "release_memory",
]
