"""Running tiles on the chosen backend, here or on a cluster."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from gpucomp.backends import Backend, Primitives, choose
from gpucomp.backends.base import lacks_memory
from gpucomp.backends.threads import blas_threads, ordered_map, usable_cores
from gpucomp.execution import progress
from gpucomp.execution.cluster import Capacity, Cluster
from gpucomp.execution.resources import LEAST_MEMORY, Resources, Tuning

log = logging.getLogger(__name__)

T = TypeVar("T")
R = TypeVar("R")

# The rest is left to cuBLAS's workspace and to fragmentation.
_DEVICE_SHARE = 0.7
#: For local features. Each of these threads may hold a quarter of what is free on the card.
FEEDERS = 4


def as_loaded(backend: Backend, loaded: T) -> T:
    """The `work` of a job that is all in `load`, which has the host's threads on any device."""
    return loaded


@dataclass(frozen=True)
class Runtime:
    """`Resources` made concrete: a backend, the budgets, and `map` to run tiles within them.

    Attributes:
        backend: For work done outside `map`. On the CPU it uses every thread.
        threads: CPU threads, for reading and for compressors on either backend.
        memory: Bytes for the backend's working arrays, all tiles together.
        host_memory: Bytes for arrays on the host. On the CPU it is the same memory.
    """

    backend: Backend
    threads: int
    memory: int
    host_memory: int
    cluster: Cluster | None = None
    tuning: Tuning = Tuning()

    @classmethod
    @contextmanager
    def open(
        cls, resources: Resources, needs: Sequence[type[Primitives]] = (), work: float = math.inf
    ) -> Iterator[Runtime]:
        """Choose a backend on which each of `needs` works, and connect to the cluster if any.

        Args:
            work: Roughly the seconds that a GPU could take off one CPU core. `auto` starts none
                for a job that the threads would finish first.
        """
        threads = resources.threads or usable_cores()
        with ExitStack() as stack:
            cluster = None
            if resources.client is not None:
                cluster = stack.enter_context(Cluster.connect(resources, needs))
            if threads < usable_cores():
                stack.enter_context(blas_threads(threads))
            budget = resources.budget
            on_cpu = cls(Backend(threads), threads, budget, budget, cluster, resources.tuning)
            yield on_cpu.chosen_for(resources, needs, work)

    def chosen_for(
        self, resources: Resources, needs: Sequence[type[Primitives]], work: float
    ) -> Runtime:
        """This runtime with its backend chosen afresh, for a job that learns its size late."""
        # With a cluster, the workers choose their devices and this process merges results.
        device = "cpu" if self.cluster else resources.device
        backend, memory = choose(device, needs, self.threads, work).backend, resources.budget
        if (free := backend.free_memory()) is not None:
            share = int(_DEVICE_SHARE * free)
            memory = share if resources.memory is None else min(memory, share)
        return replace(self, backend=backend, memory=memory)

    @property
    def tile_memory(self) -> int:
        """Bytes that one tile may use, as several run side by side."""
        return self.memory // self.backend.lanes

    @cached_property
    def workers(self) -> Capacity:
        """What to size the tiles of `map` by: this backend, or the devices of the cluster."""
        if self.cluster:
            return self.cluster.capacity(self.tile_memory, _DEVICE_SHARE)
        return Capacity.of(self.backend, self.tile_memory)

    def on_host(self) -> Runtime:
        """This runtime on the CPU, for work that a GPU cannot do."""
        cluster = self.cluster and Cluster(self.cluster.client, "cpu", ())
        return replace(
            self, backend=Backend(self.threads), memory=self.host_memory, cluster=cluster
        )

    def in_lane(self, backend: Backend) -> Runtime:
        """One tile's share of this runtime, for `work` that maps smaller tiles on its `backend`."""
        memory = self.memory // max(self.backend.lanes, FEEDERS)
        return replace(self, backend=backend, threads=backend.threads, memory=memory, cluster=None)

    def retry_on_out_of_memory(self, job: Callable[[Runtime], R]) -> R:
        """Run `job`, and again with half the memory for as long as memory runs out."""
        runtime = self
        while True:
            try:
                return job(runtime)
            except (MemoryError, RuntimeError) as error:
                if not lacks_memory(error) or runtime.memory < 2 * LEAST_MEMORY:
                    raise
            runtime.backend.release()
            runtime = replace(runtime, memory=runtime.memory // 2)
            log.info("out of memory: going on with tiles of half the size")

    def map(
        self,
        work: Callable[[Backend, Any], R],
        tiles: Iterable[T],
        label: str,
        *,
        load: Callable[[T], Any] | None = None,
        total: int | None = None,
        local: bool = False,
        in_turn: bool = False,
        feeders: int = 1,
    ) -> Generator[R, None, None]:
        """Yield `work(backend, load(tile))` for each tile, in order, with progress.

        On the CPU, tiles run side by side, one to a thread. On a GPU they run in turn while the
        threads `load` the next ones. On a cluster, `work`, `load` and the tiles are pickled, and
        results come back as host arrays. A tile should take well under a second, since that is
        how long Ctrl-C waits.

        Args:
            load: Host-side reading and decoding. By default `work` gets the tile itself.
            total: The number of tiles, if they come from a generator.
            local: Run here even with a cluster, for work that writes into this process's arrays.
            in_turn: Run one tile at a time on every thread, for results too big to have many of.
            feeders: How many threads may `work` on a GPU at once. Where a tile has work for the
                host too, or waits for results, the others then keep the card busy.
        """
        if total is None:
            tiles = list(tiles)
            total = len(tiles)
        if self.cluster and not local:
            results = self.cluster.map(work, load, tiles)
        else:
            results = self._map_here(
                work, load or (lambda tile: tile), tiles, total, in_turn, feeders
            )
        with progress.task(label, total) as advance, closing(results):
            for result in results:
                advance(1)
                yield result

    def _map_here(
        self,
        work: Callable[[Backend, Any], R],
        load: Callable[[T], Any],
        tiles: Iterable[T],
        total: int,
        in_turn: bool,
        feeders: int,
    ) -> Generator[R, None, None]:
        if total == 1:
            yield from (work(self.backend, load(tile)) for tile in tiles)
        elif in_turn or self.backend.lanes == 1:
            ahead = 2 if in_turn else self.threads + 1
            with closing(ordered_map(load, tiles, self.threads, ahead)) as loaded:
                feeders = 1 if in_turn else min(feeders, self.threads)
                if feeders == 1:
                    yield from (work(self.backend, data) for data in loaded)
                    return
                lane = self.backend.lane()
                yield from ordered_map(
                    lambda data: work(lane(), data), loaded, feeders, feeders + 1
                )
        else:
            lane = self.backend.lane()
            with blas_threads(1):
                yield from ordered_map(lambda tile: work(lane(), load(tile)), tiles, self.threads)
