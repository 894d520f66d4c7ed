import threading

import pandas as pd
import pytest
from sklearn.base import clone

from gpucomp import PCA, CompressionClassifier, ContextEmbedding, TextureSegmenter
from gpucomp.io.samples import crops


@pytest.mark.parametrize("kind", [PCA, CompressionClassifier, ContextEmbedding, TextureSegmenter])
def test_clones_share_a_client_that_cannot_be_copied(kind):
    client = threading.Lock()
    assert clone(kind(client=client)).client is client


@pytest.mark.parametrize("kind", [PCA, ContextEmbedding])
def test_a_clone_keeps_its_kind_of_output(kind):
    rows = crops(4, 16, grey=True)[0].reshape(4, -1)
    transformer = clone(kind().set_output(transform="pandas"))
    assert isinstance(transformer.fit_transform(rows), pd.DataFrame)
