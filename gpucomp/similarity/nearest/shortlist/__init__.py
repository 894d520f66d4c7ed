"""Approximate nearest neighbours: an inverted file (IVF) of 8-bit codes, and exact reranking.

Signatures are projected onto their principal components, and the results are partitioned into
cells by k-means. A query scans its nearest cells for candidates, which are then scored exactly.
"""
