"""The options of a comparison."""

from dataclasses import dataclass, replace

from gpucomp.errors import InputError
from gpucomp.execution import Resources
from gpucomp.io.items import Reading

_CHOICES = {
    "measure": ("distance", "similarity"),
    "vote": ("auto", "ridge", "nearest"),
    "augment": ("auto", "none", "tilted", "relit", "turned"),
}


@dataclass(frozen=True)
class Options:
    """How items are compared.

    Attributes:
        method: `context`, `gzip`, `bzip2`, `zstd`, `xz`, `correlation`, `histogram` or `pca`.
            `auto` is `context`, helped by local features where items are ranked or labelled.
            A number after a colon is the level, the bins or the components: `gzip:9`.
        measure: `distance` is the method's own, and `similarity` is the paper's measure.
        rerank: A second method that scores each query's best `candidates` again.
        exact: Whether a search compares every pair, or only a shortlist. By default it compares
            every pair in a gallery of up to 30,000 items.
        vote: How a label is chosen: by `ridge` regression on the gallery (context method only),
            or from the `nearest` item.
        augment: The copies that the regression adds to a small gallery of images: `tilted`,
            `relit`, `turned` or `none`. `auto` chooses by leaving examples out.
    """

    method: str = "auto"
    measure: str = "distance"
    rerank: str | None = None
    candidates: int = 30
    exact: bool | None = None
    vote: str = "auto"
    reading: Reading = Reading()
    resources: Resources = Resources()
    augment: str = "auto"

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            if (value := getattr(self, option)) not in choices:
                raise InputError(f"unknown {option} {value!r}: use {' or '.join(choices)}")
        if self.candidates < 1:
            raise InputError(f"candidates must be 1 or more, not {self.candidates}")

    @property
    def verifies(self) -> bool:
        """Whether local features take part."""
        return str(self.method).strip().lower() == "auto" and self.rerank is None

    def identity(self) -> str:
        """The options that can change a result. The resources cannot."""
        return repr(replace(self, resources=Resources()))
