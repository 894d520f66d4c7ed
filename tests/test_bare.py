"""One visit to a GPU machine must count, though it lacks many of the dependencies."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from gpucomp.io.samples import photograph
from tests import bare
from tests.conftest import takes_a_device

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it makes symbolic links")


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    executable = bare.create(tmp_path_factory.mktemp("bare"))

    def run(*words, ok=True):
        command, checkout = [executable, *words], Path(__file__).parents[1]
        done = subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=False)
        assert (done.returncode == 0) == ok, done.stdout + done.stderr
        return done

    run("-c", "import zstandard", ok=False)
    return run


@pytest.mark.slow
def test_the_gpu_tests_are_collected(python):
    listed = python("-m", "pytest", "-m", "gpu", "--collect-only", "-q", "-rs").stdout
    assert "tests/backends/test_cells.py::" in listed
    assert "SKIPPED [1] tests/backends" not in listed


def test_no_file_with_a_gpu_test_is_passed_over(request):
    files = {item.path for item in request.session.items if item.get_closest_marker("gpu")}
    assert all(map(takes_a_device, files))


@pytest.mark.slow
def test_the_benchmarks_run(python):
    """`.ci/run` runs the other suites too."""
    suites = "duplicates", "pca"
    report = json.loads(python("-m", "gpucomp", "bench", *suites, "--size=tiny", "--json").stdout)
    compared = [case for case in report["cases"] if case["peer"]]
    assert len(compared) > 3
    assert all(case["seconds"] > 0 and case["ratio"] > 0 for case in compared)


@pytest.mark.slow
def test_only_a_jpeg_that_is_shown_to_be_whole_is_read(python, tmp_path):
    Image.fromarray(photograph("chelsea")).save(file := io.BytesIO(), "JPEG")
    data = file.getvalue()
    rests = data[5000:], data[-2:], bytes(len(data) - 5002) + data[-2:], data[6000:]
    for number, rest in enumerate(rests):
        (tmp_path / f"{number}.jpg").write_bytes(data[:5000] + rest)
    script = """
import sys
from gpucomp.io.images.decoding import decode
for path in sys.argv[1:]:
    try:
        print(decode(path).shape)
    except ModuleNotFoundError as error:
        print(error.name)
"""
    printed = python("-c", script, *sorted(tmp_path.iterdir())).stdout
    assert printed.splitlines() == ["(300, 451, 3)", *3 * ["simplejpeg"]]
