"""demo and bench, end to end."""

import json

import pytest
from PIL import Image


def test_the_demo_draws_each_method(cli, tmp_path):
    printed = cli("demo", "-o", tmp_path).out
    pictures = list(tmp_path.glob("*.png"))
    assert len(pictures) >= 4
    for picture in pictures:
        assert picture.name in printed
        assert Image.open(picture).entropy() > 1


@pytest.mark.parametrize("suite", ["similarity", "scale"])
def test_bench_gives_a_ratio_to_a_peer(cli, suite):
    report = json.loads(cli("bench", suite, "--size", "tiny", "--json").out)
    compared = [case for case in report["cases"] if case["peer"]]
    assert report["device"] == "cpu"
    assert compared
    assert all(case["ratio"] == case["peer_seconds"] / case["seconds"] for case in compared)


def test_the_similarity_suite_runs_on_each_device(backend, device, tmp_path):
    from gpucomp import Resources
    from gpucomp.bench import similarity, suites
    from gpucomp.bench.measure import Bench

    bench = Bench(Resources(device), backend, tmp_path, "tiny")
    found, ceilings = similarity._top_ten(bench), suites.Ceilings.of(bench)
    table = list(suites.Report(device, "A card", 2, ceilings, [found]).lines())
    assert table[-1].startswith("| exact top-10 among 40 signatures |")
    assert ceilings.share(found) > 0
