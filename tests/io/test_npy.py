import ast
import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from gpucomp.io import npy
from gpucomp.io.images.stacks import StackFile

ROWS = np.arange(48, dtype=np.uint16).reshape(3, 4, 4)


@pytest.mark.parametrize(
    "read",
    [
        lambda folder: npy.mapped(folder / "rows.npy"),
        lambda folder: npy.unzipped(folder / "rows.npz")[0],
        lambda folder: StackFile(folder / "rows.npy")[...],
    ],
    ids=["mapped", "unzipped", "stack"],
)
def test_a_second_thread_reads_in_the_middle_of_a_header(read, tmp_path):
    """The garbage collector lets another thread in while a header is parsed, as finalisers do."""
    np.save(tmp_path / "rows.npy", ROWS)
    np.savez(tmp_path / "rows.npz", ROWS)
    pool, others, thresholds = ThreadPoolExecutor(1), [], gc.get_threshold()
    this_thread = threading.current_thread()

    def let_another_in(phase, info):
        is_parsing = sys._getframe(1).f_code is ast.parse.__code__
        if is_parsing and threading.current_thread() is this_thread and len(others) < 8:
            others.append(pool.submit(read, tmp_path))
            wait(others, timeout=0.02)

    gc.callbacks.append(let_another_in)
    gc.set_threshold(1)
    try:
        first = read(tmp_path)
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(let_another_in)
        pool.shutdown()
    for rows in [first, *(other.result() for other in others)]:
        np.testing.assert_array_equal(rows, ROWS)


@pytest.mark.parametrize("stored", [ROWS, np.asfortranarray(ROWS), ROWS.astype(">u2")])
def test_a_stack_is_read_in_its_stored_order(stored, tmp_path):
    np.save(tmp_path / "rows.npy", stored)
    np.testing.assert_array_equal(StackFile(tmp_path / "rows.npy")[1:], ROWS[1:])


def test_arrays_come_back_in_the_order_of_saving(tmp_path):
    np.savez(tmp_path / "many.npz", *range(12))
    assert npy.unzipped(tmp_path / "many.npz") == tuple(range(12))


def test_rows_follow_a_header(tmp_path):
    with (tmp_path / "rows.npy").open("wb") as file:
        npy.write_header(file, ROWS.dtype, ROWS.shape)
        file.writelines(row.tobytes() for row in ROWS)
    np.testing.assert_array_equal(np.load(tmp_path / "rows.npy"), ROWS, strict=True)
