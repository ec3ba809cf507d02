"""The pytest plugin of tests/sanitize and tests/other_machines.

It chooses the tests, and fails unless they launch every kernel.
"""

import os
import re

import pytest

from tiepoint.devices.gpu.program import PACKAGE

# Patterns for the names of tests, by file. These have small inputs of awkward sizes, and need no CPU kernels.
CHOSEN = {
    "devices/test_runtimes": "other_inputs repeats_its_work",
    "primitives/test_blur": "3.0-shape[0145] chain.*sigmas0",
    "primitives/test_ordering": "4294967296-(0|1|513|20000)-",
    "images/test_intensity": "percentiles.*-(u2|f4)",
    "images/test_warp": "bilinear.*-(u1|u2|f4)-colour horizon overshoot",
    "features/test_extractors": "mask_is_applied levels_that_fit.*shape[024] rows_of_the_whole",
    "features/test_selection": "shares1-.*-1300 turns_tie.*70000-8-5001",
    "features/test_sift": "describe_mirrors",
    "features/test_orb": "harris_chooses blur_mirrors",
    "features/test_akaze": "odd_size.*231 describe_mirrors",
    "features/test_tilted": "devices_agree lacks_room",
    "features/test_fast": "every_width both_scores.*9-sad",
    "matching/test_search": "any_count.*-(1|9|1031)-2 any_width.*-(61|128|333)] 300-.*-0.8 older_cards",
    "matching/test_metrics": "duplicates.*(l2-float32|l1-uint8|hamming) no_cap.*l2 tell_apart.*-1-",
    "matching/test_guide": "lone_candidate",
    "matching/test_many": "as_from_match.*options0-l2",
    "geometry/test_many": "single_calls.*options1",
    "geometry/test_pose": "devices_agree",
    "two_view/test_chains": "keeps_its_results.*extractor1 blank_image one_by_one",
    "geometry/test_on_device": "single_calls",
    "correlation/test_track": "each_refinement best_score just_fits masked_crack as_cupy",
    "correlation/test_validation": "unanchored rectangular.*affine highpass.*12 sparse",
    "correlation/test_normxcorr": "modes_pad every_radix",
    "features/test_corners": "greedy.*7.5",
    "flow/test_optical_flow": "same_bits tiny.*shape[34]",
    "flow/test_tracker": "same_bits",
    "correlation/test_strain": "gpu_kernel_gives",
    "poses/test_index": "random_poses.*-(1-10-se3|1-300-se3|33-pseudo)",
    "poses/test_search": "every_sample_misses sorted_by_place.*se3",
}
KERNEL = re.compile(r"^(?:\w*KERNEL(?:\(.*?\))? |DEFINE_(?:WARP|FILTER)\()(\w+)", re.MULTILINE)

ON_CUDA = os.environ.get("TIEPOINT_TEST_DEVICES") == "cuda"

launched = set()


def kernels_in(name):
    text = (PACKAGE / name).read_text(encoding="utf-8")
    return {f"{name}: {kernel}" for kernel in KERNEL.findall(text)}


def pytest_configure():
    # A pool, or a size that is rounded up, would hide an overrun.
    if ON_CUDA:
        import cupy

        from tiepoint.devices.gpu import cuda

        cupy.cuda.set_allocator(None)
        cuda.size_class = lambda nbytes: max(nbytes, 1)
        runtime = cuda.CudaGpu
    else:
        from tiepoint.devices.gpu import opencl

        opencl.OpenClQueue._from_pool = lambda queue, nbytes: queue.gpu.reserve(nbytes)
        runtime = opencl.OpenClGpu
    load = runtime.load

    def load_and_note(gpu, program, kernel, *others):
        launched.update(f"{name}: {kernel}" for name in program.files)
        return load(gpu, program, kernel, *others)

    runtime.load = load_and_note


def _patterns(path):
    return CHOSEN.get(f"{path.parent.name}/{path.stem}", "").split()


def pytest_ignore_collect(collection_path):
    return (collection_path.is_file() and not _patterns(collection_path)) or None


def pytest_collection_modifyitems(items):
    items[:] = [
        item for item in items if any(re.search(pattern, item.name) for pattern in _patterns(item.path))
    ]


def pytest_testnodedown(node):
    launched.update(node.workeroutput["launched"])


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session):
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["launched"] = sorted(launched)
    elif not all_were_launched():
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def all_were_launched():
    files = [path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.c[lu]" if ON_CUDA else "*.cl")]
    kernels = set().union(*map(kernels_in, files))
    print(f"\n{len(kernels & launched)} of {len(kernels)} kernels ran")
    for kernel in sorted(kernels - launched):
        print(f"No test launches {kernel}")
    return kernels <= launched
