"""Learning, the three recognisers, and the model's file."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from gpucomp import InputError, TextureSegmenter
from gpucomp.backends import Backend
from gpucomp.backends.texture import enlarge, luma_weights
from gpucomp.execution import Resources, Runtime
from gpucomp.geo.boxes import Box
from gpucomp.geo.labels.labelling import Labelling, labelled
from gpucomp.geo.rasters import Raster
from gpucomp.io import container
from gpucomp.texture.recognition import matches, paper, recognizers
from gpucomp.texture.recognition.imagery import Imagery
from gpucomp.texture.recognition.model import TextureModel, TextureOptions
from gpucomp.texture.training import chips, examples, learning
from tests.emulation.traffic import counted
from tests.texture.scenes import NAMES, scene, textures

FIXTURES = Path(__file__).parent / "fixtures"


def tile_of(model, image):
    return model.radiometry.tile(Raster.of(image).read(Box.whole(image.shape)))


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.95),
        ({"grey": True, "fractal": True}, 0.95),
        ({"recognizer": "paper"}, 0.85),
        ({"recognizer": "paper", "richness": False}, 0.85),
        ({"recognizer": "correlation", "max_domains": 40}, 0.6),
    ],
)
def test_each_recogniser_labels_a_new_scene_on_each_device(device, options, least):
    learnt = TextureSegmenter(device="cpu", **options).fit(*scene())
    image, truth = scene(seed=1)
    assert (learnt.predict(image) == truth).mean() > least
    expected = learnt.predict(image[:50, 60:135])
    learnt.device = device
    assert (learnt.predict(image[:50, 60:135]) == expected).mean() > 0.995


def test_a_tile_stays_on_the_device(emulated, segmenter):
    with Runtime.open(Resources("cuda"), recognizers.NEEDS) as runtime:
        ready = recognizers.recognizer(segmenter.model_, runtime.backend)
        with counted() as traffic:
            labels = ready.labels(tile_of(segmenter.model_, scene(32)[0]))
    assert traffic.waits == 0
    assert labels.shape == (2, 32, 32)


def test_learning_on_a_device(device):
    image, truth = scene(64, pieces=3)
    labels = TextureSegmenter(device=device, max_domains=4).fit(image, truth).predict(image)
    assert (labels == truth).mean() > 0.9


def test_samples_alone_give_sharp_borders():
    samples = [texture[:48, :64] for texture in textures(64)]
    masks = [np.full((48, 64), number) for number in (1, 2, 3)]
    image, truth = scene(seed=1)
    assert (TextureSegmenter().fit(samples, masks).predict(image) == truth).mean() > 0.93


def test_a_seed_gives_one_model_whatever_lies_under_no_data():
    image, truth = scene()
    hidden = np.zeros(image.shape, bool)
    hidden[50:101, 33:] = True
    forms = [np.ma.array(np.where(hidden, fill, image), mask=hidden) for fill in (0, 200)]
    one, other = (TextureSegmenter(threads=n).fit(form, truth) for n, form in enumerate(forms, 1))
    assert one.model_.fingerprint() == other.model_.fingerprint()
    np.testing.assert_array_equal(one.predict(forms[0]), one.predict(forms[1]))
    np.testing.assert_array_equal(one.predict(forms[0]) == 0, hidden[..., 0])


@pytest.mark.parametrize(
    "deepen", [lambda v: v * np.uint16(257), lambda v: v * np.uint16(16), lambda v: v / 255]
)
def test_deep_pixels_give_the_labels_of_their_twin(deepen):
    image, truth = scene(96)
    expected = TextureSegmenter().fit(image, truth).predict(image)
    found = TextureSegmenter().fit(deepen(image), truth).predict(deepen(image))
    np.testing.assert_array_equal(found, expected)


def test_another_scale_in_the_same_type_is_noticed(caplog):
    image, truth = scene(96)
    learnt = TextureSegmenter(recognizer="correlation").fit(image * 40.0, truth)
    for wrong in image / 255, image * 640.0:
        with pytest.raises(InputError, match=r"far from the .* that the model was learnt on"):
            learnt.predict(wrong)
    assert "bit depth" not in caplog.text
    learnt.predict(image * 1.0)
    assert "check that it has the same bit depth" in caplog.text


def test_a_cloud_is_not_another_scale():
    image, truth = scene(96)
    learnt = TextureSegmenter(recognizer="correlation").fit(image + 200.0, truth)
    cloudy = np.tile(image, (10, 10, 1)) + 200.0
    cloudy[:750, :750] += 9000
    assert learnt.predict(cloudy).all()
    with pytest.raises(InputError, match="far from"):
        learnt.predict(cloudy[:750, :750])


def test_labels_on_no_data_change_nothing_and_are_told_of(caplog):
    image, truth = scene(128)
    image = image.astype(np.float32)
    image[:, :40] = np.nan
    masks = (np.where(np.isnan(image[..., 0]), hidden, truth) for hidden in (0, 1))
    first, second = (
        learning.learn(labelled(image, m, Labelling(NAMES)), TextureOptions()) for m in masks
    )
    assert caplog.text.count("lie on no-data") == 1
    assert first.pixels == second.pixels
    assert first.model.fingerprint() == second.model.fingerprint()


def test_options_may_be_numpy_numbers():
    options = TextureOptions(seed=np.int64(3), coverage=np.float32(80), grey=np.True_)
    assert repr(options) == repr(TextureOptions(seed=3, coverage=80.0, grey=True))


def test_bands_on_scales_of_their_own_are_all_used(rng):
    def survey(truth):
        """Four bands of noise, and heights that differ by a tenth of a metre."""
        heights = 300 + truth / 10 + rng.normal(0, 0.02, truth.shape)
        return np.dstack([*rng.normal(4000, 500, (4, *truth.shape)), heights])

    truth = scene(448, pieces=12)[1]
    learnt = TextureSegmenter().fit(survey(truth), truth)
    # The scale is the model's: an image of one class is not stretched on its own.
    for number in 1, 2, 3:
        assert (learnt.predict(survey(np.full((64, 64), number))) == number).mean() > 0.95


def test_a_grey_model_takes_colour_as_pillow_converts_it():
    image, truth = scene(96)
    learnt, grey = (
        TextureSegmenter(grey=True).fit(image, truth),
        Image.fromarray(image).convert("L"),
    )
    np.testing.assert_array_equal(learnt.predict(image), learnt.predict(grey))


def test_domains_are_where_they_are_said_to_be():
    image, truth = scene(600, pieces=9)
    trained = learning.learn(
        labelled(image, truth, Labelling(NAMES)), TextureOptions("correlation")
    )
    grey = np.asarray(Image.fromarray(image).convert("L"))
    for number, chosen in enumerate(trained.domains, 1):
        assert trained.pixels[number - 1] == pytest.approx((truth == number).sum(), rel=0.01)
        for block, (chip, top, left, _) in zip(chosen.blocks, chosen.origins, strict=True):
            window = np.s_[chip.box.top + top :, chip.box.left + left :]
            reduced = grey[window][:16, :16].reshape(8, 2, 8, 2).mean(axis=(1, 3))
            np.testing.assert_array_equal(block, reduced)
            assert (truth[window][2:16:4, 2:16:4] == number).all()


def test_a_huge_raster_is_sampled_and_its_small_class_is_found(rng):
    image = np.broadcast_to(np.uint8(7), (6000, 6000))
    truth = np.ones(image.shape, np.uint8)
    truth[5000:5020, 3000:3020] = 2
    with Runtime.open(Resources(memory="10MB")) as runtime:
        data = labelled(image, truth, Labelling())
        sampler = chips.Sampler.of(data.survey, data.survey.rasters, False, runtime, Imagery())
        sampled = sampler.labelled(data, rng)
    assert sum(chip.tile.pixels.size for chip in sampled.chips) < 3e6
    assert sum((chip.labels == 2).sum() for chip in sampled.chips) == sampled.cells[2] == 25


def test_a_class_with_too_few_pixels():
    image, truth = scene(96)
    truth[truth == 3] = 0
    with pytest.raises(InputError, match="class 'sand' has no pixels in the labels"):
        TextureSegmenter(classes=NAMES).fit(image, truth)
    truth[:8, :8] = 3
    with pytest.raises(InputError, match="class 'sand' has only about 64 pixels"):
        TextureSegmenter(classes=NAMES).fit(image, truth)
    truth[:32, :32] = 3
    with pytest.raises(InputError, match="class 'sand' has no pixels outside no-data"):
        TextureSegmenter(classes=NAMES).fit(np.where(truth == 3, np.nan, image[..., 0]), truth)


def test_training_sees_the_levels_as_recognition_does(rng):
    levels = [
        rng.normal(size=(2, *shape)).astype("f4") for shape in [(9, 20), (5, 10), (3, 5), (2, 3)]
    ]
    stack = levels[-1]
    for planes in levels[-2::-1]:
        stack = np.concatenate([planes, enlarge(np, stack, planes.shape[1:])])
    rows, columns = np.indices((9, 20)).reshape(2, -1)
    found = examples.interpolated(levels, rows, columns)
    np.testing.assert_allclose(found, stack[:, rows, columns].T, atol=1e-6)


def test_richness_counts_the_different_domains_in_use(rng):
    distances, nearest = rng.random((3, 7, 9)), rng.integers(70, size=(3, 7, 9), dtype=np.int32)
    weights = rng.random((7, 9)) < 0.8
    found = matches.richness(np, distances, nearest, weights, 70)
    for k, y, x in np.ndindex(found.shape):
        near = np.s_[max(0, y - 2) : y + 3, max(0, x - 2) : x + 3]
        used = (distances.argmin(axis=0) == k) & weights
        assert found[k, y, x] == len(set(nearest[k][near][used[near]]))


def test_the_papers_features_and_equation_5():
    y, x = np.mgrid[:8, :8].astype(np.float32)
    flat, ramp, board = paper.block_features(np, np.hstack([0 * x, 10 * y, (x + y) % 2 * 255]))[
        :, 0
    ].T
    np.testing.assert_allclose(flat, [0, 0, 1 / 64, 2, 0], atol=1e-6)
    np.testing.assert_allclose(
        ramp[[0, 1, 2, 4]], [-1, 0, 8 / 64, np.log1p(y.std() * 10)], atol=1e-3
    )
    assert ramp[3] < 2.1
    assert board[3] > 2.9
    final = paper.final_distances(np, np.array([0.4, 0.6]), np.array([1.0, 3.0]))
    np.testing.assert_allclose(final, [0.4 + 0.75, 0.6 + 0.25])


def test_correlation_is_the_best_over_domains_and_isometries():
    model = TextureSegmenter(recognizer="correlation").fit(*scene(96)).model_
    luma = scene(16)[0] @ luma_weights(3)
    distances, _ = recognizers.CorrelationRecognizer(model, Backend()).distances(luma)
    for blocks, found in zip(model.domains, distances[:, 1, 0], strict=True):
        turned = [np.rot90(b, k).ravel() for d in blocks for b in (d, d.T) for k in range(4)]
        best = np.abs(np.corrcoef(luma[8:, :8].ravel(), turned)[0, 1:]).max()
        assert 1 - found == pytest.approx(best, abs=1e-4)


def test_a_saved_model_is_the_same_model(segmenter, model):
    loaded, image = TextureSegmenter.load(model, threads=1), scene(80, 2)[0]
    assert loaded.classes_ == NAMES
    assert loaded.model_.fingerprint() == segmenter.model_.fingerprint()
    np.testing.assert_array_equal(loaded.predict(image), segmenter.predict(image))


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_stored_model_labels_as_it_did(name):
    pytest.importorskip("zstandard")
    with np.load(FIXTURES / f"{name}.npz") as saved:
        image, planes = saved["image"], saved["planes"]
    labels, percents = TextureSegmenter.load(FIXTURES / f"{name}.model").predict(
        image, confidence=True
    )
    assert (labels == planes[0]).mean() > 0.999
    np.testing.assert_allclose(percents.astype(int), planes[1], atol=1)


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_model_is_refused(model, tmp_path, place, change):
    data = bytearray(model.read_bytes())
    data[int(place * len(data))] ^= change
    (tmp_path / "bad").write_bytes(data if change else data[: int(place * len(data))])
    with pytest.raises(InputError, match=r"bad: .*damaged"):
        TextureModel.load(tmp_path / "bad")


def test_a_whole_file_of_wrong_arrays_is_refused(model, tmp_path):
    with container.opened(model, "texture model", 3) as (_, meta, arrays):
        pass
    for name, array in arrays.items():
        for wrong in array[..., 1:], array.astype("f8"), array * np.nan:
            container.save(tmp_path / "bad", "texture model", 3, meta, arrays | {name: wrong}, 1)
            with pytest.raises(InputError, match="damaged"):
                TextureModel.load(tmp_path / "bad")


def test_the_segmenter_is_an_estimator(segmenter):
    fresh = clone(segmenter).set_params(seed=3)
    assert fresh.get_params() == segmenter.get_params() | {"seed": 3}
    assert repr(TextureSegmenter(grey=True)) == "TextureSegmenter(grey=True)"
    check_is_fitted(segmenter)
    assert not hasattr(fresh, "classes_")
    with pytest.raises(NotFittedError):
        fresh.predict(scene(16)[0])
