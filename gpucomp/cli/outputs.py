"""Refusing, before any work, an output that cannot be written or would replace an input."""

from collections.abc import Collection
from pathlib import Path

Input = Path | str | None


def check_table(output: Path | None, *inputs: Input) -> None:
    from gpucomp.io.tables import SUFFIXES

    _check(output, inputs, SUFFIXES)


def check_report(report: Path | None, *inputs: Input) -> None:
    # Not `reports.page.SUFFIXES`, which would load Jinja for commands that write no report.
    _check(report, inputs, (".html", ".htm"))


def _check(path: Path | None, inputs: tuple[Input, ...], suffixes: Collection[str]) -> None:
    from gpucomp.io.files import check_output

    if path is not None:
        check_output(path, filter(None, inputs), suffixes)
