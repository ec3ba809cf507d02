import pytest
from hypothesis import settings

from support import DEVICES, GPUS

# Seeded, and without deadlines: the first example compiles kernels.
settings.register_profile("tiepoint", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("tiepoint")


@pytest.fixture(params=DEVICES, scope="session")
def device(request):
    """Each device under test."""
    return request.param


@pytest.fixture(params=GPUS, scope="session")
def gpu_device(request):
    """Each device under test that runs the GPU kernels."""
    return request.param


@pytest.fixture(scope="session")
def cupy():
    """CuPy, where CUDA is under test."""
    if not any(device.startswith("cuda") for device in DEVICES):
        pytest.skip("needs a CUDA device")
    import cupy

    return cupy
