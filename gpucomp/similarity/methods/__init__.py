"""The methods of comparison, by name."""

import difflib
import pkgutil
from typing import NamedTuple

from gpucomp.errors import InputError
from gpucomp.similarity.methods.base import Method
from gpucomp.similarity.methods.compressors import CODECS


class _Entry(NamedTuple):
    home: str
    levels: range = range(0)
    default: int = 0


_METHODS = {
    "context": _Entry("context:Context"),
    **{name: _Entry("compressors:Compressor", c.levels, c.default) for name, c in CODECS.items()},
    "correlation": _Entry("baselines:NormalisedCorrelation"),
    "histogram": _Entry("baselines:Histogram", range(2, 257), 6),
    "pca": _Entry("eigen:Eigen", range(1, 100_001), 50),
}


def named(text: str, measure: str = "distance") -> Method:
    """The method that `context` or `gzip:9` names."""
    name, colon, number = (part.strip() for part in str(text).lower().partition(":"))
    name = "context" if name == "auto" else name
    if name not in _METHODS:
        close = difflib.get_close_matches(name, _METHODS, 1)
        hint = f"did you mean {close[0]}? The methods are" if close else "use one of"
        raise InputError(f"unknown method {text!r}: {hint} {', '.join(_METHODS)}")
    home, levels, default = _METHODS[name]
    if colon and not (number.isdecimal() and int(number) in levels):
        takes = f"a number from {levels[0]} to {levels[-1]}" if levels else "no number"
        raise InputError(f"method {text!r}: {name} takes {takes} after a colon")
    method: type[Method] = pkgutil.resolve_name(f"{__name__}.{home}")
    return method(name, int(number) if colon else default, measure)
