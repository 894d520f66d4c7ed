"""A sequence whose values are computed when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


class Mapped(Sequence[T]):
    """`function` of each of `values`. It pickles as a list."""

    def __init__(self, function: Callable[[Any], T], values: Any) -> None:
        self.function, self.values = function, values

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[T]:
        return map(self.function, self.values)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return list(map(self.function, self.values[at]))
        return self.function(self.values[at])

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)
