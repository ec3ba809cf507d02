from importlib.util import find_spec

import pytest

import tiepoint as tp


@pytest.fixture
def collect(tmp_path):
    """Collects tmp_path/photos into a COLMAP database, or for hloc where there is no pycolmap."""

    def collect(name="scene", images=tmp_path / "photos", **options):
        if find_spec("pycolmap"):
            return tp.collect(images, tmp_path / f"{name}.db", **options)
        pytest.importorskip("h5py")
        return tp.collect(images, hloc=tmp_path / name, **options)

    return collect
