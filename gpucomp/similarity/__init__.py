"""Retrieval and classification by compression similarity, after Heidemann and Ritter (2008)."""

from gpucomp.io.items import Reading
from gpucomp.io.tables.results import Predictions
from gpucomp.similarity.classification.classifying import Classification, classify
from gpucomp.similarity.classification.evaluation import Evaluation, evaluate
from gpucomp.similarity.classification.label_audit import Audit, audit
from gpucomp.similarity.comparison import find, find_both
from gpucomp.similarity.options import Options
from gpucomp.similarity.retrieval.clusters import Clusters, cluster
from gpucomp.similarity.retrieval.embedding import Embedding, embed, write_embedding
from gpucomp.similarity.retrieval.groups import LinkedGroups, groups_within
from gpucomp.similarity.retrieval.matrices import Matrix, matrix, pairwise, write_matrix
from gpucomp.similarity.retrieval.pair import Pair, compare
from gpucomp.similarity.retrieval.searching import Matches, neighbors, search

__all__ = [
    "Audit",
    "Classification",
    "Clusters",
    "Embedding",
    "Evaluation",
    "LinkedGroups",
    "Matches",
    "Matrix",
    "Options",
    "Pair",
    "Predictions",
    "Reading",
    "audit",
    "classify",
    "cluster",
    "compare",
    "embed",
    "evaluate",
    "find",
    "find_both",
    "groups_within",
    "matrix",
    "neighbors",
    "pairwise",
    "search",
    "write_embedding",
    "write_matrix",
]
