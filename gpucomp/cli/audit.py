"""audit."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from gpucomp.cli import console, lists
from gpucomp.cli.options import AsJson, Overwrite, Report, TableOutput, Unlabelled, computes
from gpucomp.cli.reading import reads
from gpucomp.errors import InputError

app = typer.Typer()

_GATE_FAILED = 3


@app.command()
@computes
@reads
def audit(
    sets: Annotated[
        list[str],
        typer.Argument(
            metavar="TRAIN [TEST]...",
            help="A folder, @list, stack or index for each set; or one table of a split.",
        ),
    ],
    resources: Any,
    reading: Any,
    labels: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="One for all sets, or one for each. Default: folder names."
        ),
    ] = None,
    unlabelled: Unlabelled = None,
    fail_on: Annotated[
        str, typer.Option(metavar="ISSUE,...", help="Exit with 3 if any of these is found, or any.")
    ] = "",
    split: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Make the table a split with this share for testing."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Draws another split.")] = 0,
    output: TableOutput = None,
    issues: Annotated[
        Path | None, typer.Option(metavar="FILE", help="With --split, save the issues too.")
    ] = None,
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """List what is wrong with a data set, or split it so that nothing leaks.

    The issues are unreadable, blank, dark, bright, blurred, duplicate, conflict, leak, label and
    outlier. Labels are optional.

    Example: gpucomp audit train test -o issues.csv --report audit.html --fail-on leak
    """
    from gpucomp.io.finding import ListedPath
    from gpucomp.io.outputs import Guard
    from gpucomp.similarity import Options
    from gpucomp.similarity.auditing import splitting
    from gpucomp.similarity.auditing.dataset import audit_dataset
    from gpucomp.similarity.auditing.issues import ISSUES

    gates = fail_on.lower().replace(",", " ").split()
    if unknown := [gate for gate in gates if gate not in (*ISSUES, "any")]:
        raise InputError(f"{unknown[0]} is no issue; `fail_on` takes any, or {', '.join(ISSUES)}")
    if split is not None:
        splitting.check_share(split)
    if labels and len(labels) not in (1, len(sets)):
        raise InputError(f"give `labels` once, or once for each of the {len(sets)} sets")
    if sets.count("-") > 1:
        raise InputError("the standard input can be read only once; give one list as @FILE")
    given: Any = labels[0] if labels and len(labels) == 1 else labels or None
    guard = Guard([*sets, *(labels or ())], overwrite)
    table, extra, page = guard.table(output), guard.table(issues), guard.report(report)
    if len(sets) == 1 and sets[0].lower().endswith(".csv") and not sets[0].startswith("@"):
        members, has_labels = splitting.read_split(sets[0])
        items = [list(map(ListedPath, own)) for own in members]
        given = given or (Path(sets[0]) if has_labels else None)
    else:
        items = list(map(lists.expanded, sets))

    options = Options(reading=reading, resources=resources)
    found = audit_dataset(*items, labels=given, unlabelled=unlabelled or (), options=options)
    result = found if split is None else found.split(split, seed)
    for each, path in ((result, table), (found, extra)):
        if path is not None:
            each.save(path)
    if table is None or as_json:
        result.table().print(sys.stdout, as_json)
    if page is not None:
        from gpucomp.reports.audit import write_audit

        write_audit(found, page)
    for summary in dict.fromkeys((found.summary(), result.summary())):
        console.say(summary)
    if failed := [i for i, count in found.counts.items() if count and {i, "any"} & {*gates}]:
        console.say(f"failed on {', '.join(failed)}")
        raise typer.Exit(_GATE_FAILED)
