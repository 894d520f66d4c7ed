import pytest
from PIL import Image


@pytest.fixture
def save(tmp_path):
    """Writes pixels to a path under `tmp_path`."""

    def write(name, pixels):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)

    return write
