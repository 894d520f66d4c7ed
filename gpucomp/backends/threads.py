"""The thread pool, and the limit on BLAS's own threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from queue import Queue
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], threads: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """`map` on a pool, with at most `ahead` items started and not yet handed over.

    Each call owns its pool, so nothing is shared between callers or inherited across a fork.
    """
    pool = ThreadPoolExecutor(threads, thread_name_prefix="gpucomp")
    pending: deque[Future[R]] = deque()
    interrupted = False
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KeyboardInterrupt:
        interrupted = True
        raise
    finally:
        pool.shutdown(wait=not interrupted, cancel_futures=True)


def handed_over(items: Iterable[T], consume: Callable[[Iterator[T]], R]) -> R:
    """`consume(items)` on another thread, while this one makes the next item.

    If making one fails, `consume` gets those made before it, and is then stopped by an exception.
    """
    waiting: Queue[tuple[T] | bool] = Queue(1)
    ended, stopped = threading.Event(), threading.Event()

    def arriving() -> Iterator[T]:
        while isinstance(item := waiting.get(), tuple):
            yield item[0]
        ended.set()
        if not item:
            raise CancelledError

    def run() -> R:
        try:
            return consume(arriving())
        finally:
            stopped.set()
            while not ended.is_set() and isinstance(waiting.get(), tuple):
                pass

    with ThreadPoolExecutor(1, thread_name_prefix="gpucomp") as pool:
        result, whole = pool.submit(run), False
        try:
            for item in items:
                waiting.put((item,))
                if stopped.is_set():
                    break
            whole = True
        finally:
            waiting.put(whole)
        return result.result()


@lru_cache(1)
def _blas_libraries(modules: int) -> Any:
    """Finding them takes 3 ms, and only importing more `modules` can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimits:
    """BLAS has one thread count for the process: hold it at the least that any caller wants."""

    def __init__(self) -> None:
        self.applied = ExitStack()
        self.forget()

    def forget(self) -> None:
        self.lock = threading.Lock()
        self.wanted: list[int] = []

    def _apply(self) -> None:
        self.applied.close()
        if self.wanted:
            libraries = _blas_libraries(len(sys.modules))
            self.applied.enter_context(libraries.limit(limits=min(self.wanted)))

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self.lock:
            self.wanted.append(threads)
            self._apply()
        try:
            yield
        finally:
            with self.lock:
                if threads in self.wanted:
                    self.wanted.remove(threads)
                self._apply()


blas_threads = _BlasLimits()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas_threads.forget)
