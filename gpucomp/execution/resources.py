"""What a computation may use."""

import re
from dataclasses import dataclass, field
from typing import Any

from gpucomp.errors import InputError

DEFAULT_MEMORY = 2 * 10**9
LEAST_MEMORY = 10**6


def parse_size(size: int | float | str) -> int:
    """Bytes in a size such as `2GB`, `1.5 GiB` or `512m`.

    >>> parse_size("1.5GB"), parse_size("2MiB")
    (1500000000, 2097152)
    """
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i)?)?b?", str(size).strip().lower())
    if not match:
        raise InputError(f"memory {size!r} is not a size: write it like 2GB, 1.5GB or 512MB")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))


@dataclass(frozen=True)
class Tuning:
    """How work is cut up. It changes no result, and tests set it to reach the edges with few items.

    Attributes:
        save_seconds: The time between two saves to a checkpoint.
        max_chunk: The most queries whose results are handed on at once.
        min_remote_tiles: Fewer tiles than this are not worth sending a whole gallery to a cluster.
        spool_share: The share of the budget beyond which results go to temporary files.
    """

    save_seconds: float = 1.0
    max_chunk: int = 65536
    min_remote_tiles: int = 8
    spool_share: float = 0.1


@dataclass(frozen=True)
class Resources:
    """The device, threads, memory and cluster that a computation may use.

    Attributes:
        device: `auto`, `cpu` or `cuda`, or a `Backend` to use as it is.
        threads: CPU threads; by default, one for each usable core.
        memory: The budget for working arrays, in bytes or as `"2GB"`. By default it is 2 GB on
            the host, and most of what is free on a GPU.
        client: A Dask client, or the address of a Dask scheduler, to run the tiles on.
    """

    device: Any = "auto"
    threads: int | None = None
    memory: int | str | None = None
    client: Any = None
    tuning: Tuning = field(default=Tuning(), kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise InputError(f"threads must be 1 or more, not {self.threads}")
        if self.budget < LEAST_MEMORY:
            raise InputError(f"memory {self.memory!r} is under 1MB: give a unit, as in 2GB")

    @property
    def budget(self) -> int:
        """Bytes of host memory."""
        return DEFAULT_MEMORY if self.memory is None else parse_size(self.memory)

    def keywords(self) -> dict[str, Any]:
        """For the functions and estimators that take these one by one."""
        return {name: getattr(self, name) for name in ("device", "threads", "memory", "client")}
