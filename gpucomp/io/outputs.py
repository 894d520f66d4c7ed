"""The one guard of every output. It refuses, before any work, a file that must not be written."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path

from gpucomp.errors import InputError
from gpucomp.io import container, images, marks
from gpucomp.io.files import Output, PathLike, real
from gpucomp.io.images import decoding

TABLES = (".csv", ".json", ".parquet")
PAGES = (".html", ".htm")
FIGURES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
NEWICK = (".nwk", ".newick")

#: A table has no room for a mark, so it is known by its whole header.
_HEADERS = (
    b"query,rank,match,score",
    b"query,rank,match,score,verified,in_query,in_match",
    b"query,rank,match,score,verified,in_query,in_match,partial,indirect",
    b"query,label,score",
    b"group,item",
    b"cluster,item",
    b"group,item,relation,shared,edit,width,height,bytes",
    b"item,label,predicted,probability,label_probability,outlier_score,nearest,nearest_label",
    b"item,row",
    b"item,issue,other,detail",
    b"item,label,split",
    b"zone,class,label,pixels,mapped_hectares,hectares,margin,users_accuracy,producers_accuracy",
)
_MATRIX = re.compile(rb'item,("(?:[^"]|"")+"|[^,\n]+).*\n\1,')  # It has its first name twice.
#: A tree of ours is one line, in which every name is quoted and every branch has a length.
_TREE = re.compile(rb"(?:\(*+'(?:[^']|'')*+'(?::[-+.e\d]++\)?)*+,?)++;\r?\n")
#: How the content security policy in the head of every report starts.
_PAGE_POLICY = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src"
#: In the metadata of our Parquet files. pandas does not carry it over to a file of its own.
PARQUET_MARK = {b"gpucomp": b"table"}
_LONGEST_LINE = 1 << 24


class Guard:
    """Clears the outputs of one job.

    Args:
        inputs: The files that the job reads. They are never replaced. None stands for no file.
        overwrite: Whether a file may be replaced that is not an earlier result of the same kind.

    >>> Guard().claim("tree.txt", "tree", NEWICK)
    Traceback (most recent call last):
    gpucomp.errors.InputError: tree.txt: the output's name must end in .nwk or .newick
    """

    def __init__(self, inputs: Iterable[PathLike | None] = (), overwrite: bool = False) -> None:
        self.overwrite = overwrite
        self._inputs = inputs
        self._files: set[Path] = set()
        self._folders: set[Path] = set()

    def claim(
        self,
        path: PathLike,
        kind: str,
        suffixes: Collection[str] = (),
        earlier: Callable[[Path], bool] | None = None,
    ) -> Output:
        """Clear `path` for a result. Give the answer to the writer, which then marks the file.

        Args:
            path: If it is an `Output`, a caller's guard has cleared it, and that stands.
            kind: What the result is, in a few plain words. For a container, its kind.
            suffixes: Those that the name may end in. With none, it may be any but an image's.
            earlier: Recognises an earlier result that has no mark.
        """
        if isinstance(path, Output):
            return path
        output = Output(Path(path), kind)
        if suffixes and output.suffix not in suffixes:
            raise InputError(f"{output}: the output's name must end in {' or '.join(suffixes)}")
        exists = output.path.exists()
        if exists and not output.path.is_file():
            raise InputError(f"{output}: not a file; give the name of a file to write")
        if exists and _file_id(output) in self._input_ids:
            raise InputError(f"{output}: this is one of the inputs; write to another name")
        if not suffixes and output.suffix in images.SUFFIXES:
            raise InputError(f"{output}: no viewer could open this file; give it another suffix")
        if exists and output.path.stat().st_size and not self.overwrite:
            _check_earlier(output, suffixes, earlier)
        self._reserve(output)
        return output

    def table(self, path: PathLike | None) -> Output | None:
        """`claim` for a table of results, if one is wanted."""
        return None if path is None else self.claim(path, "table", TABLES)

    def report(self, path: PathLike | None) -> Output | None:
        """`claim` for an HTML report, if one is wanted."""
        return None if path is None else self.claim(path, "report", PAGES)

    @cached_property
    def _input_ids(self) -> set[tuple[int, int]]:
        """Found only once an output turns out to exist, as there may be a million."""
        return {_file_id(file) for file in self._inputs if file and Path(file).exists()}

    def _reserve(self, output: Output) -> None:
        target = real(output)
        folders = set(target.parents)
        if target in self._files or target in self._folders or folders & self._files:
            raise InputError(f"{output}: two outputs clash here; give each a name of its own")
        if target.parent not in self._folders:
            folder = next(parent for parent in target.parents if parent.exists())
            if not folder.is_dir() or not os.access(folder, os.W_OK):
                raise InputError(
                    f"{output}: cannot write here, as {folder} is not a writable folder"
                )
        self._files.add(target)
        self._folders |= folders


def _check_earlier(
    output: Output, suffixes: Collection[str], earlier: Callable[[Path], bool] | None
) -> None:
    found = container.kind_of(output) or marks.read(output.path)
    if found == output.kind:
        return
    if not found and (earlier(output.path) if earlier else suffixes and _is_expendable(output)):
        return
    what = (
        f"is a result of another kind ({found})" if found else "is no earlier result of gpucomp's"
    )
    raise InputError(
        f"{output} exists, and {what}; write to another name, or give `overwrite=True`"
    )


def _file_id(path: PathLike) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_dev, status.st_ino


def _is_expendable(output: Output) -> bool:
    """Whether this is a table, a page or a tree of ours."""
    if output.suffix not in (*TABLES, *PAGES, *NEWICK) or decoding.looks_like_image(output):
        return False
    if output.suffix == ".parquet":
        return _is_our_parquet(output.path)
    with output.path.open("rb") as file:
        start = b"".join(file.readline(_LONGEST_LINE) for _ in range(8))
    if output.suffix == ".csv":
        return start.splitlines()[0] in _HEADERS or bool(_MATRIX.match(start))
    if output.suffix == ".json":
        return _is_our_json(start)
    return bool(_TREE.fullmatch(start)) if output.suffix in NEWICK else _PAGE_POLICY in start


def _is_our_json(start: bytes) -> bool:
    """Ours has a record on each line."""
    if start.split() == [b"[", b"]"]:
        return True
    try:
        return ",".join(json.loads(start.splitlines()[1].rstrip(b","))).encode() in _HEADERS
    except (ValueError, LookupError, TypeError, RecursionError):
        return False


def _is_our_parquet(path: Path) -> bool:
    from pyarrow import parquet

    try:
        return bool(parquet.read_schema(path).metadata == PARQUET_MARK)
    except (OSError, ValueError):
        return False
