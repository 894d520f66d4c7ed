"""demo and bench, end to end."""

import json

import numpy as np
import pytest
from PIL import Image

from gpucomp import Resources, similarity
from gpucomp.backends.instant import Instant
from gpucomp.bench import measure
from gpucomp.io.samples import crops


def test_the_demo_draws_each_method(cli, tmp_path):
    printed = cli("demo", "-o", tmp_path).out
    pictures = list(tmp_path.glob("*.png"))
    assert len(pictures) >= 4
    for picture in pictures:
        assert picture.name in printed
        assert Image.open(picture).entropy() > 1


@pytest.mark.slow
def test_bench_gives_a_ratio_to_faiss(cli):
    pytest.importorskip("faiss")
    cases = json.loads(cli("bench", "scale", "--size", "tiny", "--json").out)["cases"]
    assert any("FAISS" in str(case["peer"]) and 0 < case["ratio"] < np.inf for case in cases)


def test_a_case_four_times_as_quick_as_its_peer_has_the_ratio_four():
    from gpucomp.bench import suites
    from gpucomp.bench.measure import Measurement

    found = Measurement("a case", 0.5, "a peer", 2.0, flops=1e9)
    report = suites.Report("cpu", "A machine", 2, suites.Ceilings(1e10, 1e10, 1e9), [found])
    cells = [cell.strip() for cell in list(report.lines())[-1].split("|")]
    assert report.to_json()["cases"][0]["ratio"] == float(cells[4]) == 4
    assert cells[5] == "20%"


def test_an_instant_device_gives_real_results_and_sets_their_time_aside():
    images, device = crops(40, 32)[0], Instant()
    found = similarity.neighbors(images, 3, similarity.Options(resources=Resources(device)))
    assert list(found) == list(similarity.neighbors(images, 3))
    booked = sum(device.device_seconds.values())
    device.download(np.ones(1 << 20) + 1)
    assert sum(device.device_seconds.values()) == booked > 0
    device.xp.ones(1 << 22) + 1
    assert sum(device.device_seconds.values()) > booked


@pytest.mark.slow
def test_bench_reports_the_feeding_thread(cli):
    cases = json.loads(cli("bench", "host", "--size", "tiny", "--json").out)["cases"]
    assert cases
    assert all(case["seconds"] > 0 and "feeding thread" in case["note"] for case in cases)


def test_the_similarity_suite_runs_on_each_device(backend, device, tmp_path):
    from gpucomp.bench import suites
    from gpucomp.bench.measure import Bench
    from gpucomp.bench.similarity import _top_ten

    bench = Bench(Resources(device), backend, tmp_path, "tiny")
    found, ceilings = next(_top_ten(bench)), suites.Ceilings.of(bench)
    table = list(suites.Report(device, "A card", 2, ceilings, [found]).lines())
    assert table[-1].startswith("| exact top-10 among 40 signatures |")
    assert ceilings.share(found) > 0


@pytest.mark.slow
def test_the_photographs_suite_has_as_many_as_it_is_asked_for(tmp_path, cli, monkeypatch):
    def in_this_process(self, *words):
        cli(*words)
        return measure.Process(1.0, None)

    monkeypatch.setattr(measure.Bench, "command", in_this_process)
    out = cli("bench", "photographs", "--size", "tiny", "--pictures", 20, "--json").out
    assert "duplicates again, 20 pictures" in [case["case"] for case in json.loads(out)["cases"]]
