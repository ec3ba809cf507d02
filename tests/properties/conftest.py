import pytest

from properties.calls import lay_out_files


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The working folder, with a few small files in it."""
    folder = tmp_path_factory.mktemp("work")
    lay_out_files(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("TIEPOINT_DEVICE", "cpu")
        yield folder
