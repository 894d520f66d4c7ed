"""Threads that share an open index. Each test forces the order of steps that once went wrong."""

import shutil
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from gpucomp import Index, similarity
from gpucomp.similarity.comparison import Comparison
from gpucomp.similarity.index import signatures
from gpucomp.similarity.retrieval.searching import matched


@pytest.fixture
def index(folders):
    (index := Index("index")).add("gallery")
    return index


def test_two_readers_that_check_the_same_signatures_find_no_damage(index, monkeypatch):
    store = index.contents().signatures

    def overtaken(data):
        monkeypatch.setattr(signatures, "zlib", zlib)
        store[:]
        return zlib.crc32(data)

    monkeypatch.setattr(signatures, "zlib", SimpleNamespace(crc32=overtaken))
    assert len(store[:]) == 24


def test_a_query_learns_of_a_change_that_another_query_saw_first(index):
    with Comparison.open(index, "queries", similarity.Options(), check=False) as slower:
        found = matched(slower, 1)
        shutil.copy("queries/coffee/26.png", next(iter(found)).match)
        expected = list(index.search("queries", 1))
        assert list(matched(slower.refreshed(found.indices), 1)) == expected != list(found)


def test_what_is_derived_is_built_once_and_holds_up_nothing_else(index):
    gallery = index.search("queries", 1).gallery
    started, finish = threading.Event(), threading.Event()

    def slowly():
        started.set()
        finish.wait()
        return "first"

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(gallery.derived, "key", slowly)
        started.wait()
        second = pool.submit(gallery.derived, "key", lambda: "second")
        other = gallery.derived("other", lambda: "other")
        finish.set()
    assert (first.result(), second.result(), other) == ("first", "first", "other")


def test_queries_stay_right_while_a_writer_adds_compacts_and_publishes(index):
    expected, done = list(index.search("gallery/coffee", 1)), threading.Event()

    def ask():
        answers = [list(index.search("gallery/coffee", 1))]
        while not done.is_set():
            answers.append(list(index.search("gallery/coffee", 1)))
        return answers

    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(ask) for _ in range(2)]
        try:
            for _ in range(2):
                Index("index").add("queries")
                Index("index").remove("queries")
        finally:
            done.set()
    assert index.contents().meta.generation == 1
    assert all(answer == expected for reader in readers for answer in reader.result())
