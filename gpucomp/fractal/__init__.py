"""Dolez and Vincent's fractal methods: domain scores, the choice of domains, and the codec."""

from gpucomp.fractal.codec import Encoded, decode, encode
from gpucomp.fractal.scores import domain_scores, error_matrix

__all__ = ["Encoded", "decode", "domain_scores", "encode", "error_matrix"]
