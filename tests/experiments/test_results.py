import numpy as np
import pytest
from scipy.stats import binomtest

from gpucomp.experiments import Findings, Plan, Score
from gpucomp.experiments.results import wilson


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (3, 10), (159, 160), (689, 800)])
def test_the_interval_is_wilsons(hits, count):
    assert wilson(hits, count) == pytest.approx(
        binomtest(hits, count).proportion_ci(0.95, "wilson")
    )


def test_a_larger_sample_holds_a_smaller():
    eligible = np.arange(100) % 3 > 0
    small, large, whole = (Plan(size).drawn(eligible).tolist() for size in (5, 20, 999))
    assert (len(small), len(large)) == (5, 20)
    assert set(small) < set(large) < set(whole)
    assert whole == Plan().drawn(eligible).tolist() == np.flatnonzero(eligible).tolist()


def test_a_figure_that_does_not_come_out_is_named():
    hits = np.arange(100) < 80
    scores = [
        Score.of("near", "a", hits, 100, 82.0),
        Score.of("far", "a", hits, 100, 86.0),
        Score.of("unsure", "b", hits, 999, 86.0),
    ]
    table = Findings("", "", scores, [])
    assert table.remarks()[1:] == ["Not as published: far, a: 80.0% here and 86.0% in the paper."]
    assert list(table.rows())[-3:] == [
        ["unsure", "", "80.0"],
        ["  95% interval", "", "71.1–86.7"],
        ["  published", "", "86.0"],
    ]
