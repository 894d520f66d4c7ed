import gzip
import struct

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from gpucomp.errors import InputError
from gpucomp.experiments import Plan, reproduce


@pytest.fixture(scope="module")
def digits():
    found = load_digits()
    return (15 * found.images[:200]).astype(np.uint8), found.target[:200].astype(np.uint8)


def check(table, images, labels, learnt, size):
    rows = images.reshape(len(images), -1).astype(float)
    model = PCA(size, svd_solver="full").fit(rows[learnt])
    nearest = KNeighborsClassifier(1).fit(model.transform(rows[learnt]), labels[learnt])
    found = {score.method: score.share for score in table.scores if score.setting == str(size)}
    assert found["nearest"] == nearest.score(model.transform(rows[~learnt]), labels[~learnt])
    assert found["variance kept"] == pytest.approx(model.explained_variance_ratio_.sum(), abs=1e-4)
    assert found["linear"] > 0.7


def test_digits_are_read_from_idx_files(digits, tmp_path):
    learnt = np.arange(200) < 120
    for side, chosen in (("train", learnt), ("t10k", ~learnt)):
        for kind, values in zip(("images", "labels"), digits, strict=True):
            part = values[chosen]
            data = struct.pack(f">HBB{part.ndim}I", 0, 8, part.ndim, *part.shape) + part.tobytes()
            (tmp_path / f"{side}-{kind}-idx{part.ndim}-ubyte.gz").write_bytes(gzip.compress(data))
    check(reproduce("digits", tmp_path), *digits, learnt, 10)
    assert reproduce("digits", tmp_path, Plan(sample=9)).scores[0].queries == 9
    (tmp_path / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(InputError, match=r"t10k-labels\.\.\. is missing"):
        reproduce("digits", tmp_path)


def test_eigenfaces_learn_from_the_first_half_of_each_folder(digits, save, tmp_path):
    images, labels = digits
    learnt = np.zeros(200, bool)
    for label in range(10):
        members = np.flatnonzero(labels == label)
        learnt[members[: len(members) // 2]] = True
        for number, member in enumerate(members, 1):
            save(f"s{label}/{number}.pgm", images[member])
    table = reproduce("eigenfaces", tmp_path)
    check(table, images, labels, learnt, 10)
    assert table.settings == ["5", "10", "20", "50", "64"]
    save("s1/99.pgm", np.zeros((9, 7), np.uint8))
    with pytest.raises(InputError, match="not both 8 × 8 and 7 × 9"):
        reproduce("eigenfaces", tmp_path)
