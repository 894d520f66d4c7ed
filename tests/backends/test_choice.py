import json
import sys

import numpy as np
import pytest

from gpucomp.backends import choice, choose, cuda
from gpucomp.backends.diagnosis import families
from gpucomp.backends.linalg import LinearAlgebra
from gpucomp.backends.ranking import Ranking
from gpucomp.backends.ranking.cuda import CudaRanking
from gpucomp.errors import DeviceError
from gpucomp.execution import Resources, Runtime


@pytest.fixture
def fresh(emulated, monkeypatch):
    """An emulated GPU that has checked nothing yet."""
    monkeypatch.delenv("GPUCOMP_DEVICE")
    monkeypatch.setattr(emulated, "backend", cuda.CudaBackend(emulated))
    choice._warn_once.cache_clear()
    return emulated


def test_with_no_driver_the_cpu_is_chosen_quietly(monkeypatch, caplog):
    monkeypatch.delenv("GPUCOMP_DEVICE")
    monkeypatch.setattr(choice, "driver_version", lambda: None)
    assert (choose("auto").backend.name, caplog.text) == ("cpu", "")
    with pytest.raises(DeviceError, match="no NVIDIA driver"):
        choose("cuda")


def test_a_working_gpu_is_preferred_unless_told_otherwise(fresh, monkeypatch):
    assert isinstance(choose("auto", [Ranking]).backend.use(Ranking), CudaRanking)
    monkeypatch.setenv("GPUCOMP_DEVICE", "cpu")
    assert (choose("auto").backend.name, choose("cuda").backend.name) == ("cpu", "cuda")


def test_a_small_job_starts_no_gpu_but_uses_one_that_is_running(fresh, monkeypatch):
    assert choose("auto", work=1).backend.name == "cuda"
    monkeypatch.delitem(sys.modules, "cupy")
    monkeypatch.setattr(choice, "find_cuda", lambda: fresh.backend)
    asked = [("auto", 1, 1), ("auto", 16, 20), ("auto", 2, 20), ("cuda", 1, 0)]
    found = [choose(device, (), threads, work).backend.name for device, threads, work in asked]
    assert found == ["cpu", "cpu", "cuda", "cuda"]


def test_a_driver_without_cupy_says_what_to_install(fresh, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert choose("auto").backend.name == choose("auto").backend.name == "cpu"
    assert caplog.text.count("cuda13 extra") == 1


@pytest.mark.parametrize("fault", [lambda *args: None, lambda *args: 1 / 0])
def test_a_kernel_that_fails_its_check_gives_way_to_plain_cupy(fresh, monkeypatch, caplog, fault):
    monkeypatch.setattr(CudaRanking, "keep_rows", fault)
    backend = choose("auto", [Ranking]).backend
    assert (backend.name, type(backend.use(Ranking))) == ("cuda", Ranking)
    assert "using plain CuPy" in caplog.text


def test_a_gpu_that_gets_even_plain_code_wrong_is_not_used(fresh, monkeypatch, caplog):
    monkeypatch.setitem(vars(fresh), "abs", lambda values: values + 1)
    assert choose("auto", [Ranking]).backend.name == "cpu"
    assert "differs from the CPU's" in caplog.text
    with pytest.raises(DeviceError, match="differs"):
        choose("cuda", [Ranking])


@pytest.mark.parametrize("routine", ["eigh", "solve"])
def test_a_broken_cusolver_is_found_before_the_job(fresh, monkeypatch, caplog, routine):
    def broken(*matrices):
        raise ImportError("libcusolver.so.12: cannot open shared object file")

    monkeypatch.setattr(fresh.linalg, routine, broken)
    assert choose("auto", [LinearAlgebra]).backend.name == "cpu"
    assert "libcusolver" in caplog.text


def test_doctor_checks_every_family(cli, device):
    found = json.loads(cli("doctor", "--json", "--device", device).out)
    assert found["device"] == device
    assert found["kernels"] == {
        family.__name__: "passed" for family in families() if device == "cuda"
    }


def test_large_uploads_arrive_whole(backend, rng):
    array = rng.random((700, 501), np.float32).T
    np.testing.assert_array_equal(backend.download(backend.upload(array)), array)


@pytest.mark.parametrize("count", [10, 300_000])
def test_big_endian_arrays_keep_their_values(backend, count):
    array = np.arange(count, dtype=">f4")
    np.testing.assert_array_equal(backend.download(backend.upload(array) + 0), array)


def test_the_check_notices_a_wrong_index(fresh, monkeypatch):
    def probe(self):
        keys = Ranking.probe(self)
        keys[0][0, 0] += 1
        return keys

    monkeypatch.setattr(CudaRanking, "probe", probe)
    assert type(choose("auto", [Ranking]).backend.use(Ranking)) is Ranking


def test_a_busy_card_is_not_blamed_on_the_install(fresh, monkeypatch, caplog):
    def full(self):
        if self.backend.name == "cuda":
            raise RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")
        return []

    monkeypatch.setattr(Ranking, "probe", full)
    assert choose("auto", [Ranking]).backend.name == "cpu"
    assert "other programs" in caplog.text
    assert "reinstall" not in caplog.text


def test_a_library_that_lacks_memory_gets_smaller_tiles():
    def job(runtime):
        if runtime.memory > 10**9:
            raise RuntimeError("CUSOLVER_STATUS_ALLOC_FAILED")
        return runtime.memory

    with Runtime.open(Resources()) as runtime:
        assert runtime.retry_on_out_of_memory(job) == 10**9
