import gc
import logging
import re
import shutil
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from gpucomp.backends import choose
from gpucomp.similarity.classification import few_examples
from tests.emulation import cupy as emulation

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")
# Which test has to compile depends on the cache, so its note would be in any one's output.
logging.getLogger("gpucomp.backends.jit").setLevel(logging.WARNING)


def pytest_addoption(parser):
    parser.addoption("--emulate-gpu", action="store_true", help="Run `-m gpu` on the emulator.")


def pytest_configure(config):
    if config.option.markexpr == "gpu":
        config.option.doctestmodules = False
    if getattr(config.option, "dist", None) == "load":
        config.option.dist = "worksteal"  # No worker is left with a queue of slow tests.
    gc.set_threshold(100_000)  # As the command line does.


def takes_a_device(path):
    """Whether a test file, or one in a folder, has a function that takes one of those fixtures."""
    files = path.rglob("test_*.py") if path.is_dir() else [path]
    pattern = re.compile(rb"def \w+\([^)]*\b(device|backend)\b")
    return any(pattern.search(file.read_bytes()) for file in files)


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` imports no other test files, whose packages the machine may lack. See `bare.py`."""
    return (config.option.markexpr == "gpu" and not takes_a_device(collection_path)) or None


@pytest.fixture(autouse=True)
def _cpu_unless_asked(monkeypatch):
    monkeypatch.setenv("GPUCOMP_DEVICE", "cpu")


@pytest.fixture(autouse=True)
def _few_copies(monkeypatch):
    """A small gallery's copies take seconds. The tests of those copies have them all."""
    monkeypatch.setattr(few_examples, "BUDGET", few_examples.CopyBudget(most=2))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def _emulated_cupy():
    return emulation.Cupy()


@pytest.fixture
def emulated(monkeypatch, _emulated_cupy):
    """Gives this test an emulated GPU, which `device="cuda"` then selects."""
    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("the emulated GPU needs Linux and g++")
    emulation.install(monkeypatch, _emulated_cupy)
    return _emulated_cupy


@pytest.fixture(params=["cpu", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    """Runs a test on the CPU, on the emulated GPU and on a real one."""
    if request.param == "cpu":
        yield "cpu"
        return
    if request.param == "emulated" or request.config.option.emulate_gpu:
        request.getfixturevalue("emulated")
    monkeypatch.delenv("GPUCOMP_DEVICE")
    if (found := choose("auto")).backend.name != "cuda":
        # Whoever asks for the GPU tests by name must not be told that they passed.
        asked = request.param == "emulated" or request.config.option.markexpr == "gpu"
        (pytest.fail if asked else pytest.skip)(f"no GPU: {found.reason}")
    yield "cuda"
    assert not choose("cuda").backend.failures, "a kernel failed its check and was replaced"


@pytest.fixture
def backend(device):
    return choose(device, threads=2).backend


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: `cli("compare", a, b)`."""
    from gpucomp.cli import run

    def invoke(*args, ok=True):
        capsys.readouterr()
        code = run([str(arg) for arg in args])
        outcome = Outcome(code, *capsys.readouterr())
        assert (code == 0) == ok, outcome
        return outcome

    return invoke
