"""`@FILE` and `-`, which stand for the paths that a file or the standard input lists."""

import codecs
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from gpucomp.cli import console
from gpucomp.errors import InputError

#: The names that commands give to their parameters for items.
PARAMETERS = ("items", "gallery", "queries", "against", "images", "masks")
_LONGEST_PATH = 4096


class ListingCommand(TyperCommand):
    """A command in which a list may stand wherever items do."""

    def invoke(self, ctx: Any) -> Any:
        asked = {name: ctx.params.get(name) for name in PARAMETERS}
        given = {
            name: value if isinstance(value, list | tuple) else [value]
            for name, value in asked.items()
            if value and not isinstance(value, bool)  # `--images` is a flag.
        }
        if sum(str(word) == "-" for words in given.values() for word in words) > 1:
            raise InputError("the standard input can be read only once; give one list as @FILE")
        for name, words in given.items():
            if not any(map(_is_list, words)):
                _point_out_list(words)
            elif self.name == "serve":
                raise InputError(f"{words[0]}: put a list in an index with `gpucomp index add`")
            else:
                ctx.params[name] = [item for word in words for item in expanded(word)]
        return super().invoke(ctx)


def _is_list(word: str | Path) -> bool:
    return str(word) == "-" or (str(word).startswith("@") and not os.path.lexists(word))


def expanded(word: str | Path) -> list[Any]:
    """The items that one word of a command line stands for."""
    from gpucomp.io.finding import ListedPath

    if not _is_list(word):
        return [word]
    if str(word) == "-":
        paths = paths_in(sys.stdin.buffer.read())
    else:
        paths = paths_in(Path(str(word)[1:]).expanduser().read_bytes())
    if not paths:
        raise InputError(f"{'the standard input' if str(word) == '-' else word} lists no items")
    return list(map(Path if isinstance(word, Path) else ListedPath, paths))


def paths_in(data: bytes) -> list[str]:
    r"""One path a line, or each ended by a NUL. PowerShell writes UTF-16, and Explorer quotes.

    >>> paths_in(b'a b.jpg\r\n\r\n"c.jpg" \r\n'), paths_in(b"two\nlines.jpg\0")
    (['a b.jpg', 'c.jpg'], ['two\nlines.jpg'])
    """
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16", "replace") if is_wide else os.fsdecode(data).lstrip("\ufeff")
    lines = text.split("\0") if "\0" in text else text.replace("\r", "\n").split("\n")
    paths = (line if os.path.lexists(line) else line.strip().strip('"') for line in lines)
    return list(filter(None, paths))


def _point_out_list(words: Sequence[Any]) -> None:
    """A list that is given without its `@` is compared as text, which few people mean."""
    if len(words) == 1 and Path(words[0]).suffix.lower() in (".txt", ".lst", ".list"):
        with suppress(OSError, IndexError):
            if Path(words[0]).is_file():
                with Path(words[0]).open("rb") as file:
                    first = paths_in(file.read(_LONGEST_PATH))[0]
                if Path(first).is_file():
                    console.say(f"{words[0]} is one item; write @{words[0]} for those it lists")
