"""Recognise images by compressing them, on a GPU or a CPU, with no pretrained model."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Imported on first use, so that `gpucomp --help` loads neither NumPy nor Numba.
_HOMES = {
    "CompressionClassifier": "gpucomp.similarity.classification.estimator",
    "ContextEmbedding": "gpucomp.similarity.retrieval.transformer",
    "GpucompError": "gpucomp.errors",
    "Index": "gpucomp.similarity.retrieval.index",
    "InputError": "gpucomp.errors",
    "PCA": "gpucomp.pca.estimator",
    "Resources": "gpucomp.execution",
    "TextureSegmenter": "gpucomp.texture.segmenter",
    "audit_dataset": "gpucomp.similarity.auditing.dataset",
    "duplicates": "gpucomp.similarity.copies",
    "measure_areas": "gpucomp.geo.maps.areas",
    "pairwise": "gpucomp.similarity.retrieval.matrices",
    "sample_points": "gpucomp.geo.maps.sampling",
    "write_polygons": "gpucomp.geo.maps.polygons",
}
_PACKAGES = ("fractal", "pca", "similarity")

__all__ = [
    "PCA",
    "CompressionClassifier",
    "ContextEmbedding",
    "GpucompError",
    "Index",
    "InputError",
    "Resources",
    "TextureSegmenter",
    "audit_dataset",
    "duplicates",
    "fractal",
    "measure_areas",
    "pairwise",
    "sample_points",
    "write_polygons",
]

if TYPE_CHECKING:
    from gpucomp import fractal
    from gpucomp.errors import GpucompError, InputError
    from gpucomp.execution import Resources
    from gpucomp.geo.maps.areas import measure_areas
    from gpucomp.geo.maps.polygons import write_polygons
    from gpucomp.geo.maps.sampling import sample_points
    from gpucomp.pca.estimator import PCA
    from gpucomp.similarity.auditing.dataset import audit_dataset
    from gpucomp.similarity.classification.estimator import CompressionClassifier
    from gpucomp.similarity.copies import duplicates
    from gpucomp.similarity.retrieval.index import Index
    from gpucomp.similarity.retrieval.matrices import pairwise
    from gpucomp.similarity.retrieval.transformer import ContextEmbedding
    from gpucomp.texture.segmenter import TextureSegmenter


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"gpucomp.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'gpucomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
