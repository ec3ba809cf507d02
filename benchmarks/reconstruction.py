"""How well COLMAP's mapper does with a database, against true camera positions."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Quality(NamedTuple):
    """The largest model's size, its mean reprojection error in pixels, and its cameras' mean error."""

    images: int
    points: int
    reprojection: float
    position: float


def reconstruct(database: Path, folder: Path, centres: dict[str, Any]) -> Quality:
    """Run the incremental mapper, and align its cameras with any true `centres` by a similarity."""
    import pycolmap

    pycolmap.logging.minloglevel = pycolmap.logging.ERROR
    options = {"num_threads": 1, "random_seed": 0, "extract_colors": False, "min_model_size": 3}
    with tempfile.TemporaryDirectory() as output:
        models = pycolmap.incremental_mapping(database, folder, output, options)
    model = max(models.values(), key=lambda one: one.num_reg_images())
    images = [model.images[image_id] for image_id in model.reg_image_ids()]
    errors = np.array(np.nan)
    if centres:
        found = np.array([image.projection_center() for image in images])
        truth = np.array([centres[image.name] for image in images])
        errors = np.linalg.norm(pycolmap.estimate_sim3d(found, truth) * found - truth, axis=1)
    return Quality(len(images), model.num_points3D(), model.compute_mean_reprojection_error(), errors.mean())


def fountain_centres(folder: Path) -> dict[str, Any]:
    """The true position of each view of fountain-P11, in metres."""
    return {f"{path.stem}.jpg": np.loadtxt(path, max_rows=8)[7] for path in folder.glob("*.camera")}
