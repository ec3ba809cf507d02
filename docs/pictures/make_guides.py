"""Draws the guides' pictures from generated inputs: `python -m docs.pictures.make_guides`."""

import tempfile
from pathlib import Path

import numpy as np
import pycolmap
from matplotlib.figure import Figure
from PIL import Image
from skimage import color, data

import tiepoint as tp
from benchmarks import stacks
from docs.pictures import room
from tiepoint import plot


def show(ax, pixels, title, **options):
    ax.imshow(pixels, **options)
    ax.set(title=title)
    ax.set_axis_off()


def steep_pair():
    """A poster from the front, and from far to one side."""
    poster = Image.fromarray(data.astronaut())
    a_to_b = np.array([[0.3, -0.13, 170], [0.15, 0.92, 15], [5e-4, 0, 1]])
    back = np.linalg.inv(a_to_b) @ np.diag([1 / 3, 1 / 3, 1])  # drawn large and shrunk, as a lens would blur
    large = poster.transform(
        (3 * 384, 3 * 512),
        Image.Transform.PERSPECTIVE,
        (back / back[2, 2]).ravel()[:8].tolist(),
        Image.Resampling.BICUBIC,
        fillcolor=(215, 215, 215),
    )
    return np.asarray(poster), np.asarray(large.reduce(3))


def two_photos(figure):
    a, b = steep_pair()
    found = tp.register(a, b)
    left, right = figure.subplots(1, 2, width_ratios=(906, 512))
    plot.matches(a, b, found.matches, found.fit.inliers, max_lines=30, ax=left)
    left.set_title(f"a and b, with {found.fit.inliers.sum()} inliers")
    show(right, tp.warp(b, np.linalg.inv(found.fit.matrix), a.shape), "b, warped back to a")


def stack(figure):
    sky, shape, steps = 20 + 200 * color.rgb2gray(data.hubble_deep_field()), (300, 300), np.arange(24)
    drift = [stacks.rigid(shape, 0.15 * step, (0.7 * step, 4 * np.sin(step / 6))) for step in steps]
    frames = [stacks.view(sky, shape, matrix, seed, noise=12) for seed, matrix in enumerate(drift)]
    aligned = [
        tp.warp(frame.astype(np.float32), np.linalg.inv(found.fit.matrix), shape, interpolation="cubic")
        for frame, found in zip(frames, tp.register_many(frames[0], frames), strict=True)
    ]
    means = {
        "One frame": frames[0],
        "The mean of 24": np.mean(frames, 0),
        "Aligned first": np.mean(aligned, 0),
    }
    for ax, (title, pixels) in zip(figure.subplots(1, 3), means.items(), strict=True):
        show(ax, pixels[35:-35, 35:-35], title, cmap="gray", vmin=15, vmax=130)


def model(figure):
    with tempfile.TemporaryDirectory() as scratch:
        photos = Path(scratch, "photos")
        photos.mkdir()
        for step in range(8):
            Image.fromarray(room.view(18 + 8 * step, height=2.4 + 0.5 * (step % 2))).save(
                photos / f"{step}.png"
            )
        collection = tp.collect(photos, Path(scratch, "scene.db"))
        found = pycolmap.incremental_mapping(collection.database, photos, scratch, {"min_model_size": 3})[0]
        first, pairs, cloud = figure.subplots(1, 3)
        show(first, tp.read_image(photos / "1.png", color=True), "One of eight photos")
    plot.connections(collection, ax=pairs)
    pairs.set_title("The pairs that matched")
    pose = found.find_image_with_name("4.png").cam_from_world()
    xyz = pose * np.array([point.xyz for point in found.points3D.values()])
    colours = np.array([point.color for point in found.points3D.values()]) / 255
    cloud.scatter(xyz[:, 0], -xyz[:, 1] + 0.45 * xyz[:, 2], c=colours, s=5, linewidths=0)
    cloud.set(aspect="equal", title=f"COLMAP's {len(xyz):,} points")
    cloud.set_axis_off()


def video(figure):
    films = {
        "Walking closer": [room.view(35, distance=7.5 - 0.07 * step) for step in range(12)],
        "Walking round": [room.view(35 + 0.9 * step) for step in range(12)],
    }
    for ax, (title, frames) in zip(figure.subplots(1, 2), films.items(), strict=True):
        tracker = tp.PointTracker(max_points=250, min_distance=16)
        plot.trails(frames[-1], map(tracker.step, frames), ax=ax).set_title(title)


if __name__ == "__main__":
    for draw in (two_photos, stack, model, video):
        figure = Figure(figsize=(10, 3.8), layout="constrained")
        draw(figure)
        name = f"{draw.__name__.replace('_', '-')}.jpg"
        figure.savefig(
            Path(__file__).with_name(name), dpi=100, bbox_inches="tight", pil_kwargs={"quality": 80}
        )
