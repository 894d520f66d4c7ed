import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import spearmanr
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpucomp import ContextEmbedding, Index, InputError, pairwise, similarity


@pytest.mark.parametrize("kind", ["images", "texts"])
def test_squared_distances_follow_the_context_distance(labelled, texts, kind):
    items = labelled[0] if kind == "images" else texts
    found = pdist(similarity.embed(items).vectors, "sqeuclidean")
    exact = squareform(pairwise(items), checks=False)
    assert spearmanr(found, exact).statistic > 0.97
    assert (found / exact).min() > 0.5
    assert (found / exact).max() < 1.01


def test_the_command_names_each_row_and_skips_a_broken_file(folders, cli):
    (folders / "gallery/coffee/0.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    for _ in range(2):
        cli("embed", "gallery", "-o", "features.npy", "--names", "names.csv")
    listed = json.loads(cli("embed", "gallery", "-o", "features.npy", "--json").out)
    names = [row["item"] for row in listed]
    assert (folders / "names.csv").read_text().splitlines()[:2] == ["item,row", f"{names[0]},0"]
    assert len(names) == 24
    expected = ContextEmbedding().fit_transform(names)
    np.testing.assert_array_equal(np.load("features.npy"), expected, strict=True)
    index = Index("index")
    index.add("gallery")
    np.testing.assert_array_equal(similarity.embed(index).vectors, expected)


def test_somebody_elses_array_is_kept(folders):
    np.save("features.npy", [1])
    with pytest.raises(InputError, match="overwrite"):
        similarity.write_embedding("gallery", "features.npy")
    with pytest.raises(InputError, match="only the context method"):
        similarity.embed("gallery", similarity.Options("gzip"))


def test_the_transformer_in_a_pipeline(labelled):
    images, labels = labelled
    pipeline = make_pipeline(ContextEmbedding(), KNeighborsClassifier(1))
    assert pipeline.fit(images[:24], labels[:24]).score(images[24:], labels[24:]) > 0.5
    with pytest.raises(InputError, match="image"):
        pipeline.predict([b"some text"])


def test_deep_pixels_keep_the_scale_of_the_fit(labelled):
    deep = labelled[0].astype(np.uint16) * 16
    deep[0] //= 4
    model = ContextEmbedding().fit(deep)
    np.testing.assert_array_equal(model.transform(deep[:1]), model.transform(deep)[:1])


@parametrize_with_checks([ContextEmbedding(device="cpu")])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)
