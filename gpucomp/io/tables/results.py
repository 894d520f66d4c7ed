"""What results have in common: a table, which they all save and serialise in the same way."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpucomp.io.files import PathLike
from gpucomp.io.tables import Table

#: What a table says of a query that is like nothing in the gallery.
UNKNOWN = "unknown"


class Result(ABC):
    """A result that has a row for each query, match or item."""

    @abstractmethod
    def table(self) -> Table:
        """The rows, made only as they are read."""

    def to_json(self) -> Any:
        """What the command line prints as JSON, in plain lists and dicts."""
        return list(self.table().records())

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the table to a `.csv`, a `.json` or a `.parquet` file."""
        self.table().save(path, overwrite=overwrite)

    def to_frame(self) -> Any:
        """The table as a `DataFrame`. It needs pandas, which gpucomp does not install."""
        import pandas

        table = self.table()
        return pandas.DataFrame(list(table.rows), columns=list(table.header))

    def collections(self) -> Mapping[str, Any]:
        """The `Collection`s that the table's columns name, for items that are not files."""
        return {}

    def _repr_html_(self) -> str:
        """What a notebook shows. `reports` is above this package, so it is looked up by name."""
        return str(pkgutil.resolve_name("gpucomp.reports.notebook:html_of")(self))


class Prediction(NamedTuple):
    query: str
    label: str | None
    score: float


@dataclass(frozen=True)
class Predictions(Result):
    """A label and a score for each query that could be read. Iterating gives each `Prediction`.

    Attributes:
        labels: None stands for "unknown".
    """

    names: list[str]
    labels: list[Any]
    scores: np.ndarray

    def __iter__(self) -> Iterator[Any]:
        return map(Prediction, self.names, self.labels, self.scores.tolist())

    def table(self) -> Table:
        labels = (UNKNOWN if label is None else label for label in self.labels)
        rows = zip(self.names, labels, self.scores.tolist(), strict=True)
        return Table(Prediction._fields, rows, paths=("query",))

    def accuracy(self, truth: Sequence[object] | np.ndarray) -> float:
        """The share of the queries whose label is the one in `truth`, of those that have one."""
        pairs = zip(self.labels, map(str, truth), strict=True)
        return float(np.mean([found == true for found, true in pairs if true]))
