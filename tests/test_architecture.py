"""The rules that docs/architecture.md states."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest
import typer

import gpucomp
from gpucomp.cli import app
from gpucomp.cli.help import COMMANDS, OPTIONS

ROOT = Path(gpucomp.__file__).parent
SOURCES = sorted(path for path in ROOT.rglob("*.py") if path.parent != ROOT)
MAX_MODULES = 16
#: For each package, its parts from the lowest up. A part imports only from those before it.
LAYERS = {
    "": [
        "errors calibration",
        "backends",
        "io",
        "execution",
        "geo",
        "pca fractal",
        "similarity texture",
        "reports",
        "bench experiments demo server",
        "cli",
    ],
    "texture": ["mosaics recognition", "inference training", "segmenter"],
    "similarity": [
        "local methods options",
        "gallery",
        "nearest",
        "index",
        "workload",
        "comparison",
        "graph",
        "copies",
        "retrieval",
        "classification tree",
        "auditing",
    ],
}


@cache
def nodes(source):
    return list(ast.walk(ast.parse(source.read_text(encoding="utf-8"))))


def imports(source):
    """Dotted names, from import statements and from strings such as `import_module` takes."""
    for node in nodes(source):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(r"gpucomp\.[\w.]+", str(node.value)):
            yield node.value.rstrip(".").split(".")


def package(source):
    return source.relative_to(ROOT).parts[0]


def imports_within(folder):
    """For each module or subpackage of a package, the others that it imports."""
    prefix, found = list(folder.relative_to(ROOT.parent).parts), defaultdict(set)
    for source in set(folder.rglob("*.py")) - {folder / "__init__.py", folder / "__main__.py"}:
        own = source.relative_to(folder).with_suffix("").parts[0]
        for name in imports(source):
            if name[0] == "gpucomp" and name[-1] in gpucomp._HOMES and len(name) == 2:
                name = gpucomp._HOMES[name[-1]].split(".")
            if name[: len(prefix)] == prefix and len(name) > len(prefix):
                other = name[len(prefix)]
                if (folder / other).is_dir() or (folder / f"{other}.py").exists():
                    found[own] |= {other} - {own}
    return found


@pytest.mark.parametrize("name", LAYERS)
def test_imports_point_down_the_layers(name):
    height = {part: at for at, layer in enumerate(LAYERS[name]) for part in layer.split()}
    found = imports_within(ROOT / name).items()
    assert not [(a, b) for a, others in found for b in others if height[b] >= height[a]]


def test_no_parts_of_a_package_import_one_another_in_a_circle():
    for folder in {source.parent for source in SOURCES}:
        graphlib.TopologicalSorter(imports_within(folder)).prepare()


def test_no_folder_is_crowded():
    modules = Counter(source.parent for source in SOURCES if source.stem != "__init__")
    crowded = {str(folder.relative_to(ROOT)) for folder, n in modules.items() if n > MAX_MODULES}
    assert not crowded


def test_no_class_name_is_defined_twice():
    classes = (node for source in SOURCES for node in nodes(source))
    names = Counter(node.name for node in classes if isinstance(node, ast.ClassDef))
    assert not {name for name, count in names.items() if count > 1}


def test_no_test_patches_a_private_name():
    private = re.compile(r"""setattr\(\s*(?:[\w.]+,\s*"|"[\w.]+\.)_[a-zA-Z]""")
    tests = Path(__file__).parent
    found = (path for path in tests.rglob("*.py") if private.search(path.read_text("utf-8")))
    assert not {path.relative_to(tests).as_posix() for path in found}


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


def test_help_puts_every_command_under_a_task_and_expert_options_last(cli):
    assert sorted(" ".join(COMMANDS.values()).split()) == sorted(
        typer.main.get_command(app).commands
    )
    everyday, expert = cli("search", "--help").out.split("Expert options:")
    assert "--report" in everyday
    assert all(flag in expert and flag not in everyday for flag in ("--measure", "--scheduler"))
    every_help = "".join(
        cli(*words, "--help").out for words in commands(typer.main.get_command(app))
    )
    assert not [flag for flag in " ".join(OPTIONS.values()).split() if flag not in every_help]
