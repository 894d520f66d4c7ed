"""The same tiles on a real Dask cluster, bound to loopback."""

import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from gpucomp import PCA, Index, Resources, duplicates, pairwise, similarity
from gpucomp.execution import Tuning, progress
from gpucomp.io.images import write_image
from gpucomp.io.samples import crops, photograph
from gpucomp.similarity import Options
from gpucomp.similarity.copies.finding import CopySearch
from gpucomp.similarity.methods.block import Block

distributed = pytest.importorskip("distributed")
IMAGES, LABELS = crops(60, 32)


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=scheduler, **settings
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("method", ["context", "gzip:1", "correlation", "pca:4"])
def test_pairs_equal_the_local_ones(client, method):
    found = pairwise(IMAGES[:25], method=method, client=client, memory="4MB")
    np.testing.assert_allclose(found, pairwise(IMAGES[:25], method=method), rtol=1e-3)


def test_commands_take_a_scheduler_address(client, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(12):
        (tmp_path / "g" / LABELS[number]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[number]).save(f"g/{LABELS[number]}/{number}.png")
    Index("index", client=client).add("g")
    for command in (
        "evaluate index",
        "classify g g -m zstd",
        "search index g --rerank gzip",
        "neighbors g --within 3",
    ):
        remote = cli(*command.split(), "--scheduler", client.scheduler.address)
        assert remote.out == cli(*command.split()).out
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    assert (
        "cut.png: "
        in cli("search", "g", "cut.png", "--scheduler", client.scheduler.address, ok=False).err
    )


def test_copies_and_verified_matches_equal_the_local_ones(client, tmp_path):
    resources = Resources(client=client, tuning=Tuning(min_remote_tiles=0))
    cat, coffee = photograph("chelsea")[::2, ::2], photograph("coffee")[::3, ::3]
    for number, pixels in enumerate((cat, coffee, cat[:120, ::-1], coffee[20:])):
        write_image(tmp_path / f"photos/{number}.png", pixels)
    (index := Index(tmp_path / "index")).add(tmp_path / "photos")
    local = list(duplicates(tmp_path / "photos"))
    assert len(local) == 4
    assert list(CopySearch.of(tmp_path / "photos", None).run(resources)) == local
    assert list(CopySearch.of(index, None).run(resources)) == local
    remote = similarity.neighbors(index, 1, Options(resources=resources))
    assert remote.indices[remote.verified].tolist() == [2, 3, 0, 1]


def test_workers_scan_the_shortlist(client):
    images = crops(200, 24)[0]
    resources = Resources(client=client, tuning=Tuning(min_remote_tiles=0))
    local = similarity.neighbors(images, 3, Options(exact=False))
    with distributed.get_task_stream(client) as tasks:
        remote = similarity.neighbors(images, 3, Options(exact=False, resources=resources))
    assert list(remote) == list(local)
    assert len(tasks.data) > 2


def test_pca_sums_equal_the_local_ones(client):
    rows = IMAGES.reshape(-1, 96)
    remote = PCA(4, client=client, memory="2MB").fit(rows)
    np.testing.assert_allclose(remote.components_, PCA(4).fit(rows).components_, atol=1e-4)


def test_each_signature_leaves_the_client_once(client, monkeypatch):
    sent, reduce = [], Block.__reduce__
    monkeypatch.setattr(Block, "__reduce__", lambda self: sent.append(len(self)) or reduce(self))
    similarity.matrix(IMAGES, Options(resources=Resources(client=client, memory="4MB")))
    assert len(sent) > 2
    assert sum(sent) == len(IMAGES)


def test_a_worker_that_dies_while_it_is_sent_data_is_passed_over(client, monkeypatch):
    faults, scatter = [ConnectionResetError()], client.scatter

    def failing(*args, **options):
        if faults:
            raise faults.pop()
        return scatter(*args, **options)

    monkeypatch.setattr(client, "scatter", failing)
    np.testing.assert_allclose(pairwise(IMAGES[:5], client=client), pairwise(IMAGES[:5]), atol=1e-5)
    assert not faults


def test_killing_a_worker_halfway_changes_nothing(client):
    victims = list(client.run(os.getpid).values())[:1]

    @contextmanager
    def display(label, total):
        done = []

        def advance(amount):
            done.append(amount)
            if label == "comparing" and len(done) == total // 2:
                os.kill(victims.pop(), signal.SIGKILL)

        yield advance

    with progress.shown(display):
        found = similarity.neighbors(
            IMAGES, 3, Options(resources=Resources(client=client, memory="4MB"))
        )
    assert not victims
    assert list(found) == list(similarity.neighbors(IMAGES, 3))
