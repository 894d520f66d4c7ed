"""Tiles on dask.distributed, each worker on its own GPU or CPU."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from gpucomp.backends import Backend, Primitives, choose, is_device_array
from gpucomp.backends.threads import blas_threads
from gpucomp.errors import DeviceError
from gpucomp.execution.resources import Resources

_PATIENCE_SECONDS = 20


class _Job:
    """What every tile of one `map` shares. It travels to each worker once."""

    def __init__(
        self,
        work: Callable[[Backend, Any], Any],
        load: Callable[[Any], Any] | None,
        device: str,
        needs: Sequence[type[Primitives]],
    ) -> None:
        self.work, self.load, self.device, self.needs = work, load, device, needs

    def itself(self) -> _Job:
        return self


def _run(tile: Any, job: _Job) -> Any:
    backend = choose(job.device, job.needs).backend
    with blas_threads(1):
        return _on_host(backend, job.work(backend, job.load(tile) if job.load else tile))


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

    def map(
        self,
        work: Callable[[Backend, Any], Any],
        load: Callable[[Any], Any] | None,
        tiles: Iterable[Any],
    ) -> Generator[Any, None, None]:
        from distributed import KilledWorker

        # A task, unlike scattered data, is computed again when the worker that holds it dies.
        job = self.client.submit(_Job(work, load, self.device, self.needs).itself, pure=False)
        ahead = 2 * max(2, sum(self.client.nthreads().values()))
        pending: deque[Any] = deque()
        try:
            for tile in tiles:
                pending.append(self.client.submit(partial(_run, tile), job, pure=False))
                if len(pending) >= ahead:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except KilledWorker as error:
            raise DeviceError("a tile killed several Dask workers: lower `memory`") from error
        finally:
            self.client.cancel([*pending, job])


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
