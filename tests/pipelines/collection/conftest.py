import pytest

import tiepoint as tp


@pytest.fixture
def collect(tmp_path):
    """Collects tmp_path/photos into a COLMAP database."""

    def collect(name="scene", images=tmp_path / "photos", **options):
        return tp.collect(images, tmp_path / f"{name}.db", **options)

    return collect
