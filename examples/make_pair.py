"""Makes two views of the photo that Matplotlib ships, with a known homography between them.

    python examples/make_pair.py [FOLDER]

writes a.png, b.png and truth.txt (the matrix that takes a to b) to FOLDER, by default out/example.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data
from PIL import Image

# A turn of about 14°, seen from further away and from one side.
A_TO_B = np.array([[0.86, -0.19, 115.0], [0.25, 0.84, -5.0], [2.5e-4, 1e-4, 1.0]])


def second_view(photo: Image.Image) -> Image.Image:
    """The photo under A_TO_B, darker and with noise. Pillow warps it, so the truth owes tiepoint nothing."""
    # Pillow wants the map from b to a, with (0, 0) at the corner of the first pixel and not at its centre.
    to_corner = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    back = to_corner @ np.linalg.inv(to_corner @ A_TO_B)
    coefficients = (back / back[2, 2]).ravel()[:8].tolist()
    view = photo.transform(photo.size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BICUBIC)
    noise = np.random.default_rng(0).normal(0, 2, np.shape(view))
    return Image.fromarray((0.85 * np.asarray(view) + 10 + noise).round().clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description="Make an example pair with a known homography.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("out/example"))
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False)) as photo:
        photo.save(folder / "a.png")
        second_view(photo).save(folder / "b.png")
    np.savetxt(folder / "truth.txt", A_TO_B, fmt="%g")
    print(f"Wrote a.png, b.png and truth.txt to {folder}")


if __name__ == "__main__":
    main()
