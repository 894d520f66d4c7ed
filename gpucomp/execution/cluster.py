"""Tiles on dask.distributed, each worker on its own GPU or CPU."""

from __future__ import annotations

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from gpucomp.backends import Backend, Primitives, choose, is_device_array
from gpucomp.backends.threads import blas_threads
from gpucomp.errors import DeviceError
from gpucomp.execution.resources import Resources

_PATIENCE_SECONDS = 20
_RETRIES = 5
_NEWS_SECONDS = 0.2  # For the scheduler to tell what was lost.
_KILLED = "a tile killed several Dask workers: lower `memory`"


@dataclass(frozen=True, eq=False)
class _SharedWork:
    """What every tile of one `map` shares. It travels to each worker once."""

    work: Callable[[Backend, Any], Any]
    load: Callable[[Any], Any] | None
    device: str
    needs: Sequence[type[Primitives]]

    def itself(self) -> _SharedWork:
        return self


class Capacity(NamedTuple):
    """What the devices that run tiles can take: operations and bytes a tile, and tiles at once."""

    tile_flops: float
    tile_memory: int
    lanes: int
    half_precision: bool

    @classmethod
    def of(cls, backend: Backend, tile_memory: int) -> Capacity:
        return cls(backend.tile_flops, tile_memory, backend.lanes, backend.half_precision)


class SharedTile(NamedTuple):
    """A tile that is `build(*data)`, for data that it shares with other tiles.

    Attributes:
        shared: Keys and their data. Each is sent to the cluster once, and to each worker in turn.
        follows: Whether the tile runs where its last data lies. Otherwise Dask chooses, and may
            move the same data many times, since it drops the copies that no waiting task needs.
    """

    build: Callable[..., Any]
    shared: tuple[tuple[Hashable, Any], ...]
    follows: bool = False


def _run(tile: Any, job: _SharedWork, *shared: Any) -> Any:
    backend = choose(job.device, job.needs).backend
    if isinstance(tile, SharedTile):
        tile = tile.build(*shared)
    with blas_threads(1):
        return _on_host(backend, job.work(backend, job.load(tile) if job.load else tile))


def _capacity(
    device: str, needs: Sequence[type[Primitives]], tile_memory: int, device_share: float
) -> Capacity:
    backend = choose(device, needs).backend
    free = backend.free_memory()
    return Capacity.of(backend, tile_memory if free is None else int(device_share * free))


def _on_host(backend: Backend, result: Any) -> Any:
    if isinstance(result, tuple):
        parts = [_on_host(backend, part) for part in result]
        return getattr(result, "_make", tuple)(parts)
    return backend.download(result) if is_device_array(result) else result


class Cluster:
    def __init__(self, client: Any, device: str, needs: Sequence[type[Primitives]]) -> None:
        self.client, self.device, self.needs = client, device, needs

    @classmethod
    @contextmanager
    def connect(cls, resources: Resources, needs: Sequence[type[Primitives]]) -> Iterator[Cluster]:
        """Use the caller's client as it is, or open one to an address and close it afterwards."""
        with ExitStack() as stack:
            client = resources.client
            if isinstance(client, str):
                client = stack.enter_context(_client(client))
            yield cls(client, resources.device, needs)

    def capacity(self, tile_memory: int, device_share: float) -> Capacity:
        """That of the weakest worker. One without a GPU gives each tile `tile_memory`."""
        lanes = _lanes(self.client)
        ask = partial(self.client.submit, _capacity, self.device, self.needs, tile_memory)
        futures = [
            ask(device_share / count, workers=worker, allow_other_workers=True, pure=False)
            for worker, count in Counter(lanes).items()
        ]
        flops, memories, _, halves = zip(*self.client.gather(futures), strict=True)
        return Capacity(min(flops), min(memories), len(lanes), any(halves))

    def map(
        self,
        work: Callable[[Backend, Any], Any],
        load: Callable[[Any], Any] | None,
        tiles: Iterable[Any],
    ) -> Generator[Any, None, None]:
        from distributed import KilledWorker

        queue = _Queue(self.client, _SharedWork(work, load, self.device, self.needs))
        ahead = 2 * max(2, len(_lanes(self.client)))
        try:
            for tile in tiles:
                queue.put(tile)
                if len(queue.pending) >= ahead:
                    yield queue.get()
            while queue.pending:
                yield queue.get()
        except KilledWorker as error:
            raise DeviceError(_KILLED) from error
        finally:
            queue.close()


class _Queue:
    """The tiles of one `map` that are on the cluster, and the data that has been scattered."""

    def __init__(self, client: Any, job: _SharedWork) -> None:
        self.client, self.turns = client, itertools.count()
        # A task, unlike scattered data, is computed again when the worker that holds it dies.
        self.job = client.submit(job.itself, pure=False)
        self.pending: deque[tuple[Any, Any]] = deque()
        self.scattered: dict[Hashable, tuple[Any, str]] = {}

    def put(self, tile: Any) -> None:
        self.pending.append((tile, self._submit(tile)))

    def get(self) -> Any:
        """The oldest tile's result. Data that died with its worker is scattered again."""
        tile, future = self.pending.popleft()
        for _ in range(_RETRIES):
            with suppress(CancelledError):
                return future.result()
            time.sleep(_NEWS_SECONDS)
            future = self._submit(tile)
        raise DeviceError(_KILLED)

    def close(self) -> None:
        data = (future for future, _ in self.scattered.values())
        self.client.cancel([*(future for _, future in self.pending), *data, self.job])

    def _submit(self, tile: Any) -> Any:
        submit = partial(self.client.submit, pure=False)
        if not isinstance(tile, SharedTile):
            return submit(partial(_run, tile), self.job)
        data, homes = zip(*(self._scatter(*shared) for shared in tile.shared), strict=True)
        if tile.follows:
            submit = partial(submit, workers=homes[-1], allow_other_workers=True)
        return submit(partial(_run, tile._replace(shared=())), self.job, *data)

    def _scatter(self, key: Hashable, data: Any) -> tuple[Any, str]:
        """The future of `data`, and the worker that holds it."""
        for _ in range(_RETRIES):
            if key in self.scattered and self.scattered[key][0].status == "finished":
                return self.scattered[key]
            lanes = _lanes(self.client)
            home = lanes[next(self.turns) % len(lanes)]
            with suppress(OSError, KeyError):  # The worker has died meanwhile.
                (future,) = self.client.scatter([data], home, hash=False, timeout=_NEWS_SECONDS)
                self.scattered[key] = future, home
                return future, home
            time.sleep(_NEWS_SECONDS)
        raise DeviceError(_KILLED)


def _lanes(client: Any) -> list[str]:
    """Each worker's address, once for each of its threads."""
    while not (threads := client.nthreads()):
        client.submit(int, pure=False).result()  # An adaptive cluster starts workers for a task.
    return list(Counter(threads).elements())


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise DeviceError("`client` needs Dask: install gpucomp with its dask extra") from error
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise DeviceError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError as error:
            raise DeviceError(f"{address} has no workers: run `dask worker {address}`") from error
        yield client
