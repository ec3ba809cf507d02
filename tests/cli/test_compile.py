import os
import re

import numpy as np

import tiepoint as tp
from support import skip_unless_large, texture
from tiepoint.cli import main
from tiepoint.devices.call import Call
from tiepoint.devices.cpu import precompile, store


def test_every_cpu_kernel_is_kept(capsys):
    assert main(["compile", "--device", "cpu"]) == 0
    variants = precompile.all_variants()
    assert re.search(rf"compiled \d+ of {len(variants)} kernels", capsys.readouterr().out)
    assert all(map(store.find_on_disk, variants))
    packages = {variant.function.__module__.split(".")[1] for variant in variants}
    assert packages >= {"devices", "images", "features", "matching", "geometry", "correlation", "poses"}


def test_kernels_that_cannot_be_kept_are_an_error(capsys, monkeypatch):
    monkeypatch.setenv("TIEPOINT_CACHE", os.devnull)
    monkeypatch.setattr(store, "INSTALLED", store.INSTALLED / "nowhere")
    monkeypatch.setattr(store, "find", lambda _: b"as if compiled just now")
    assert main(["compile", "--device", "cpu"]) == 1
    assert "set TIEPOINT_CACHE" in capsys.readouterr().err


def test_a_gpu_then_builds_nothing_for_other_images(gpu_device, monkeypatch):
    skip_unless_large(gpu_device)
    gpu, built = Call(gpu_device).gpu, set()
    build = gpu.build
    monkeypatch.setattr(gpu, "build", lambda program: built.add(program) or build(program))
    monkeypatch.setattr(gpu, "kernels", {})
    assert main(["compile", "--device", gpu_device]) == 0
    ahead, image = set(built), texture(700, 1100)
    for extractor in (tp.SIFT(), tp.ORB(), tp.AKAZE()):
        tp.register(image, np.roll(image, 5, 1), features=extractor, device=gpu_device)
    tp.track(image, image, tp.grid(image.shape, 50), device=gpu_device)
    assert ahead and built == ahead
