"""The sections of `--help`: commands by task, and the options that few people need apart."""

from typing import Any

import typer
from typer.core import TyperGroup

from gpucomp.cli.lists import ListingCommand

#: A command or an option that is not listed here comes in the first section.
COMMANDS = {
    "Find pictures": "duplicates restore search neighbors cluster serve index",
    "Label pictures and ground": "classify audit evaluate texture",
    "Compare and compress": "compare matrix tree embed pca fractal",
    "Try and check gpucomp": "demo doctor bench reproduce",
}
OPTIONS = {
    "Options": "",
    "Reading options": "--grey --resize --bytes --images --full-size --range --strict --as-is",
    "Expert options": "--measure --rerank --candidates --exact --vote --augment --recognizer "
    "--coverage --max-domains --richness --fractal --cell --seed "
    "--device --threads --memory --scheduler",
}


def _write(formatter: Any, sections: dict[str, str], rows: dict[str, tuple[str, str]]) -> None:
    listed = " ".join(sections.values()).split()
    others = [name for name in rows if name not in listed]
    for title, names in sections.items():
        if shown := [rows[name] for name in (*names.split(), *others) if name in rows]:
            with formatter.section(title):
                formatter.write_dl(shown)
        others = []


class SectionedCommand(ListingCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = ((p.opts[0], p.get_help_record(ctx)) for p in self.get_params(ctx))
        rows = {name: record for name, record in records if record}
        arguments = " ".join(name for name in rows if not name.startswith("-"))
        _write(formatter, {"Arguments": ""}, {name: rows.pop(name) for name in arguments.split()})
        _write(formatter, OPTIONS, rows)


class SectionedGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = {name: (name, each.get_short_help_str(200)) for name, each in self.commands.items()}
        _write(formatter, COMMANDS, rows)


def add_sections(app: typer.Typer) -> None:
    """To the help of every command under `app`."""
    for command in app.registered_commands:
        command.cls = SectionedCommand
    for group in app.registered_groups:
        assert group.typer_instance is not None
        add_sections(group.typer_instance)
