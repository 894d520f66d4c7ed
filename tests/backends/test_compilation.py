"""Every CUDA source compiles alone, as CuPy will compile it, and keeps to its registers."""

import re
import shutil
import subprocess

import pytest

from gpucomp.backends.context.signature import DEFINES
from gpucomp.backends.cuda import kernel_folder
from gpucomp.backends.local import cuda as local
from tests.emulation.kernels import kernel_names

SOURCES = sorted(kernel_folder().glob("*.cu"))


def required(source):
    needed = DEFINES if source.stem == "context" else {}
    if source.stem in ("detection", "voting", "fitting"):
        needed = local.defines(source.stem)
    return [f"-D{name}={value}" for name, value in needed.items()]


def variants(source):
    """The sets of defines that a source lists in lines such as `// variant: -DBLOCK=4`."""
    return [[], *(line.split() for line in re.findall(r"// variant: (.*)", source.read_text()))]


@pytest.fixture(
    params=[
        pytest.param((source, defines), id=source.stem + "".join(defines))
        for source in SOURCES
        for defines in variants(source)
    ]
)
def variant(request):
    return request.param


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_75", "sm_90"])
def test_nvrtc_compiles_without_spills(variant, arch):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    source, defines = variant
    options = [f"--gpu-architecture={arch}", "--std=c++17", "--ptxas-options=-v", *defines]
    options += required(source)
    _, program = nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    spills = re.findall(rb"(\d+) bytes spill stores", log)
    assert len(spills) >= len(kernel_names(source.read_text())) > 0
    assert set(spills) == {b"0"}, log.decode()


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_sources_survive_any_locale(source):
    assert source.read_bytes().isascii()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_nvcc_compiles_without_warnings(source, tmp_path):
    command = ["nvcc", "-cubin", "-arch=sm_90", "-std=c++17", "-Werror=all-warnings", source]
    command += required(source)
    done = subprocess.run([*command, "-o", tmp_path / "k.cubin"], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
