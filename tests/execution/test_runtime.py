import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from gpucomp import GpucompError, InputError, Resources
from gpucomp.cli import console
from gpucomp.execution import Checkpoint, Runtime, parse_size, progress


def test_tiles_come_back_in_order_with_progress(device):
    seen = []

    @contextmanager
    def display(label, total):
        seen.append((label, total))
        yield seen.append

    with Runtime.open(Resources(device, threads=3)) as runtime, progress.shown(display):
        results = runtime.map(lambda backend, x: x + 1, range(20), "adding", load=lambda x: 2 * x)
        assert list(results) == list(range(1, 40, 2))
    assert seen == [("adding", 20), *[1] * 20]


def test_a_failure_stops_the_rest_and_restores_blas():
    started, before = [], threadpool_info()
    with Runtime.open(Resources(threads=2)) as runtime, pytest.raises(ZeroDivisionError):
        list(runtime.map(lambda backend, x: started.append(x) or 1 / x, range(1000), "dividing"))
    assert len(started) <= 4
    assert threadpool_info() == before


def test_memory_is_halved_until_the_job_fits():
    def job(runtime):
        if runtime.memory > limit:
            raise MemoryError
        return runtime.memory

    with Runtime.open(Resources(memory="64MB")) as runtime:
        limit = 10**7
        assert runtime.retry_on_out_of_memory(job) == 8 * 10**6
        limit = 0
        with pytest.raises(MemoryError):
            runtime.retry_on_out_of_memory(job)


@pytest.mark.parametrize("compiling", [{}, {0: 40}, {0: 40, 2: 25}])
def test_a_long_job_says_how_long_it_will_take_without_its_compiling(
    monkeypatch, caplog, capsys, compiling
):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    for module in (progress, console):
        monkeypatch.setattr(module, "time", clock)
    with (
        caplog.at_level("INFO"),
        progress.shown(console.Bars()),
        progress.task("comparing", 305) as advance,
    ):
        for tile in range(8):
            clock.now += 2 + compiling.get(tile, 0)
            advance(1)
    assert caplog.messages == ["comparing will take about 10 min"]
    assert capsys.readouterr().err.endswith("%, 10 min left\n")


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2e9), (" 1.5 g", 1.5e9), ("1GiB", 2**30), (4e9, 4e9)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["lots", "-1GB", "1,5GB", ""])
def test_what_is_no_size(text):
    with pytest.raises(InputError, match="not a size"):
        parse_size(text)


def test_a_checkpoint_has_one_owner_and_drops_what_is_damaged(tmp_path):
    with Checkpoint.beside(tmp_path / "out", 1) as checkpoint:
        with (
            pytest.raises(GpucompError, match="another run"),
            Checkpoint.beside(tmp_path / "out", 2),
        ):
            pass
        checkpoint.save("tile", np.arange(99))
        np.testing.assert_array_equal(checkpoint.load("tile"), [np.arange(99)])
        whole = (file := checkpoint.folder / "tile.npz").read_bytes()
        for damaged in (whole[:-30], whole[:400] + b"x" + whole[401:]):
            file.write_bytes(damaged)
            assert checkpoint.load("tile") is None
    assert not list(tmp_path.iterdir())


def test_a_mistyped_command_spares_the_work_of_the_right_one(tmp_path):
    def run(identity, failure):
        with Checkpoint.beside(tmp_path / "out", identity) as checkpoint:
            if failure is KeyboardInterrupt:
                checkpoint.save("tile", np.arange(3))
            raise failure

    for identity, failure in (("right", KeyboardInterrupt), ("typo", InputError)):
        with pytest.raises(failure):
            run(identity, failure)
    with Checkpoint.beside(tmp_path / "out", "right") as checkpoint:
        np.testing.assert_array_equal(checkpoint.load("tile"), [np.arange(3)])


def test_feeders_share_a_gpu_once_the_first_tile_is_done(emulated):
    meeting, done = threading.Barrier(3, timeout=20), []

    def work(backend, number):
        assert done or not number
        if number:
            meeting.wait()
        done.append(number)
        return backend.name, number

    with Runtime.open(Resources("cuda", threads=4)) as runtime:
        found = list(runtime.map(work, range(7), "feeding", feeders=3))
    assert found == [("cuda", number) for number in range(7)]
