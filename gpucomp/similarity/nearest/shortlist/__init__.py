"""Search among more pairs than can be afforded.

Signatures are shrunk to their principal components, and the shrunk vectors are partitioned into
cells by k-means. A query scans its nearest cells for candidates, which are then scored exactly.
"""
