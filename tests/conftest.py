import gc
import os

# These are read when NumPy and PoCL are loaded, and subprocesses inherit them.
# Each of pytest's workers has a core, where the spinning threads of another's BLAS would be in the way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# PoCL's time goes into compiling, and much of that into loops that the kernels unroll for a GPU's sake.
os.environ.setdefault("POCL_EXTRA_BUILD_FLAGS", "-D_Pragma(hint)=__attribute__((opencl_unroll_hint(1)))")
os.environ.setdefault("POCL_WORK_GROUP_METHOD", "loops")  # and some into vectorising

import pytest
from hypothesis import settings

from support import DEVICES, GPUS

# Seeded, and without deadlines: the first example compiles kernels.
settings.register_profile("tiepoint", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("tiepoint")


def pytest_collection_finish():
    """Spares the garbage collector the modules and test cases, which all stay until the end."""
    gc.freeze()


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
