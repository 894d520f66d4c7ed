"""Dolez and Vincent's fractal methods: domain scores, the codec, and texture learning."""

from gpucomp.fractal.scores import domain_scores, error_matrix

__all__ = ["domain_scores", "error_matrix"]
