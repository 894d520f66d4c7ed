"""The rules that docs/architecture.md states."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import gpucomp
from gpucomp.cli import app

ROOT = Path(gpucomp.__file__).parent
SOURCES = sorted(path for path in ROOT.rglob("*.py") if path.parent != ROOT)
LAYERS = [
    "errors",
    "backends",
    "io",
    "execution geo",
    "pca fractal",
    "similarity texture",
    "reports",
    "bench experiments demo server",
    "cli",
]
HEIGHT = {package: height for height, layer in enumerate(LAYERS) for package in layer.split()}


def imports(source):
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def package(source):
    return source.relative_to(ROOT).parts[0]


def test_imports_point_one_way():
    wrong = []
    for source in SOURCES:
        for top, *rest in imports(source):
            if top == "gpucomp" and rest and rest[0] != "__version__":
                home = gpucomp._HOMES.get(rest[0], f"gpucomp.{rest[0]}").split(".")[1]
                if home != package(source) and HEIGHT[home] >= HEIGHT[package(source)]:
                    wrong.append((source.name, home))
    assert not wrong


def test_only_backends_know_the_hardware():
    algorithms = [
        source
        for source in SOURCES
        if package(source) in ("similarity", "texture", "fractal", "pca")
    ]
    for source in algorithms:
        assert not {name[0] for name in imports(source)} & {"numba", "cupy", "cupyx"}, source
        for question in ("backend.name", "xp is ", "CudaBackend"):
            assert question not in source.read_text(encoding="utf-8"), source


def test_nothing_is_pickled():
    assert not [
        source for source in SOURCES if any("pickle" in name[0] for name in imports(source))
    ]


@pytest.mark.parametrize(
    "name", ["backends", "execution", "fractal", "geo", "pca", "io", "reports", "texture"]
)
def test_the_library_names_arguments_and_not_flags(name):
    for source in (source for source in SOURCES if package(source) == name):
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert not re.search(r"(?<![\w!-])--(?!std=)[a-z]", node.value), source


def test_help_loads_no_heavy_library():
    code = (
        "import sys, gpucomp.cli as c; c.run(['--help']); print({'numpy', 'PIL'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")


def commands(command, *words):
    yield words
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, *words, name)


@pytest.mark.parametrize("words", list(commands(typer.main.get_command(app))), ids=" ".join)
def test_every_help_has_an_example(cli, words):
    assert " ".join(["Example: gpucomp", *words]) in " ".join(cli(*words, "--help").out.split())
