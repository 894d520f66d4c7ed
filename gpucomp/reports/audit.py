"""The HTML report of an audit. It shows a bounded sample of each issue."""

from itertools import groupby

import numpy as np

from gpucomp.io.files import PathLike
from gpucomp.reports import page
from gpucomp.reports.cards import CAPTION_LENGTH, Card, CardMaker, claim
from gpucomp.reports.previews import shortened
from gpucomp.similarity.auditing.dataset import DatasetAudit
from gpucomp.similarity.auditing.issues import ISSUES, LABEL, OUTLIER, Flag

_MOST_SHOWN = 30  # Of each issue.


def write_audit(found: DatasetAudit, path: PathLike, *, overwrite: bool = False) -> None:
    """For each issue, its items beside the ones that show it."""
    path, gallery, maker = claim(path, overwrite, found.gallery), found.gallery, CardMaker()
    shown = {issue: _sample(list(own)) for issue, own in groupby(found.flags, lambda f: f.issue)}
    rows = {position: row for row, position in enumerate(gallery.positions.tolist())}
    wanted = (at for own in shown.values() for flag in own for at in (flag.position, flag.other))
    cards = maker.cards(gallery, (rows[at] for at in wanted if at in rows))

    def card(position: int) -> Card:
        if position not in rows:
            name = gallery.collection.names[position]
            return Card(name, shortened(name, CAPTION_LENGTH), None, "")
        return cards[rows[position]]._replace(label=found.labels[rows[position]])

    def case(flag: Flag) -> tuple[list[Card], str]:
        others = [card(flag.other)] if flag.other >= 0 else []
        return [card(flag.position)._replace(verdict="wrong"), *others], flag.detail

    page.write_page(
        path,
        "audit",
        "Audit",
        summary=found.summary(),
        meanings=ISSUES,
        counts=found.counts,
        cases={issue: list(map(case, own)) for issue, own in shown.items()},
        pictures=maker.pictures,
    )


def _sample(flags: list[Flag]) -> list[Flag]:
    """The worst of those that are ranked, and an even spread of the others."""
    if flags[0].issue in (LABEL, OUTLIER):
        return flags[:_MOST_SHOWN]
    return [flags[at] for at in np.unique(np.linspace(0, len(flags) - 1, _MOST_SHOWN).astype(int))]
