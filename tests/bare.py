"""An environment with only the packages that a usual GPU machine has.

Such a machine often has no network, so `pytest -m gpu` and `gpucomp bench` must do with these.
`python -m tests.bare FOLDER` makes one out of links to the installed packages.
"""

import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

PACKAGES = """hypothesis jinja2 matplotlib numba numpy opencv-python-headless pandas pillow pyarrow
    pytest rich scikit-image scikit-learn scipy tifffile typer""".split()


def distributions():
    """Those of `PACKAGES`, and of all that they require."""
    found, wanted = {}, list(PACKAGES)
    while wanted:
        if (distribution := metadata.distribution(wanted.pop())).name not in found:
            found[distribution.name] = distribution
            for needed in map(Requirement, distribution.requires or ()):
                if not needed.marker or needed.marker.evaluate({"extra": ""}):
                    wanted.append(needed.name)
    return found.values()


def create(folder):
    """Make the environment, and give the path of its Python."""
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    for distribution in distributions():
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (link := Path(paths["purelib"], name)).exists():
                link.symlink_to(distribution.locate_file(name))
    return Path(paths["scripts"], "python")


if __name__ == "__main__":
    create(Path(sys.argv[1]))
