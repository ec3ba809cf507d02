import numpy as np
import pytest
from scipy import ndimage

from tiepoint.devices.call import Call
from tiepoint.devices.gpu.interface import Field
from tiepoint.devices.plans import Plan
from tiepoint.primitives.blur import BlurJob, cpu, gaussian_taps, gpu
from tiepoint.primitives.plane import SLACK, Plane, padded_plane


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3), (9, 1), (33, 121), (70, 250)])
@pytest.mark.parametrize("sigma", [0.7, 3.0])
def test_blur_equals_scipys(device, shape, sigma):
    image, taps = np.random.default_rng(0).random(shape, np.float32), gaussian_taps(sigma)
    target = padded_plane(0, *shape)
    job = BlurJob(Plane(0, shape[1], *shape), target, padded_plane(target.end, *image[::2, ::2].shape))
    source, out = np.append(image, np.full(SLACK, np.nan, np.float32)), np.empty(job.halved.end, np.float32)
    if device == "cpu":
        cpu.Blur(job, taps).run(source, out)
    else:
        with Call(device).queue() as queue:
            buffer, blur = queue.allocate(out.nbytes), gpu.Blur(Plan(), queue, [job], taps)
            blur.enqueue(queue, queue.borrow(source), buffer)
            (out,) = queue.read(buffer, Field(0, np.float32, out.shape))
    expected = ndimage.gaussian_filter(image.astype(float), sigma, mode="mirror", radius=len(taps) - 1)
    for plane, values in ((job.target, expected), (job.halved, expected[::2, ::2])):
        np.testing.assert_allclose(
            out[plane.offset : plane.end].reshape(-1, plane.pitch)[:, : plane.width], values, atol=1e-6
        )


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (43, 85)])
@pytest.mark.parametrize("sigmas", [(0.6, 0.7, 0.8, 1.0), (2.5, 3.5)])
def test_a_chain_equals_scipys_blurs_in_turn(gpu_device, shape, sigmas):
    source, filters = padded_plane(0, *shape), [gaussian_taps(sigma) for sigma in sigmas]
    halved = padded_plane(source.end * (len(sigmas) + 1), *[(side + 1) // 2 for side in shape])
    memory = np.random.default_rng(0).random(halved.end, np.float32)
    with Call(gpu_device).queue() as queue:
        buffer = queue.borrow(memory)
        gpu.blur_chain(queue, buffer, source, source.end, filters, halved)
        (out,) = queue.read(buffer, Field(0, np.float32, memory.shape))
    images = memory[: halved.offset].reshape(-1, shape[0], source.pitch)[..., : shape[1]]
    for index, (sigma, taps) in enumerate(zip(sigmas, filters, strict=True)):
        images[index + 1] = ndimage.gaussian_filter(images[index], sigma, mode="mirror", radius=len(taps) - 1)
    memory[halved.offset :].reshape(-1, halved.pitch)[:, : halved.width] = images[-1, ::2, ::2]
    np.testing.assert_allclose(out, memory, atol=1e-6)
