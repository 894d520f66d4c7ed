"""Words, the inverted file and its votes on each backend, against plain references."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from PIL import ImageOps

from gpucomp.backends import Backend
from gpucomp.backends.local import Voting, voting
from gpucomp.backends.local.layout import INDEX, SHIFT
from gpucomp.io.samples import SCENES
from gpucomp.similarity.local import features, inverted
from gpucomp.similarity.local.inverted import InvertedFile
from tests.copies.pictures import photo
from tests.local.conftest import described, inverted_file, runtime_on


def test_the_nearest_words_are_found_by_hamming_distance(backend, rng):
    halves, words = (rng.integers(0, 1 << 64, count, np.uint64) for count in (37, 21))
    words[5] = words[2]  # A tie goes to the lower index.
    distances = np.bitwise_count(halves[:, None] ^ words)
    keys = backend.download(backend.use(Voting).nearest(halves, words, 4))
    assert np.array_equal(keys & INDEX, np.argsort(distances, axis=1, kind="stable")[:, :4])
    assert np.array_equal(keys >> SHIFT, np.sort(distances, axis=1)[:, :4])


def test_an_inverted_file_does_not_depend_on_how_it_grew(values, backend):
    now = [values[1], b"", *values[2:6] * 4]
    whole = inverted_file(now, backend)
    grown = inverted_file(values[:3]).updated(np.array([-1, 0, 2]), now, runtime_on(), at_once=1)
    for name, array in InvertedFile.from_arrays(grown.arrays(), len(now)).arrays().items():
        assert np.array_equal(array, whole.arrays()[name])


def plain_hits(file, code, effort, excluded):
    """A feature's hits, as (distance, item, mirrored, pose), the nearest first."""
    invariant, flipped = (
        np.argsort(np.bitwise_count(words ^ half), kind="stable").tolist()
        for words, half in zip(np.split(inverted.vocabulary(), [512]), code, strict=True)
    )
    starts, signatures, tags, poses = file.postings
    hits, seen = [], 0
    for first, second in voting.probe_order(effort.words).tolist():
        word, flip = divmod(512 * invariant[first] + flipped[second], 2)
        ours = int(voting.signatures_of(code[None])[0]) ^ flip * voting.FLIPPED_BITS
        for at in range(*starts[word : word + 2]) if seen < effort.postings else ():
            distance, tag, seen = (int(signatures[at]) ^ ours).bit_count(), int(tags[at]), seen + 1
            if distance <= voting.MAX_DISTANCE and tag >> 7 != excluded:
                hits.append(
                    (distance, tag >> 7, tag >> 6 & 1 ^ flip, (tag & 63) << 16 | int(poses[at]))
                )
    return sorted(hits, key=lambda hit: hit[0])[: voting.MAX_HITS]


def plain_votes(file, query, effort, excluded):
    batch, wholes, by_item = features.batch_of([query]), Counter(), defaultdict(list)
    for number, (x, y, scale, angle, _) in enumerate(batch.points(Backend()).tolist()):
        hits = plain_hits(file, batch.codes[number], effort, excluded)
        mass = 1 + sum(math.exp(-((hit[0] / 18) ** 2)) for hit in hits)
        for distance, item, mirrored, pose in hits:
            share = (mass * sum(hit[1] == item for hit in hits)) ** -0.5
            if not number:
                wholes[item] = max(wholes[item], 4 * share * math.exp(-((distance / 9) ** 2)))
                continue
            ours, theirs = complex(-x if mirrored else x, y), 6 * complex(pose & 63, pose >> 6 & 63)
            turn = ((pose >> 17) + 0.5) * math.tau / 32 - (math.pi - angle if mirrored else angle)
            change = complex((((pose >> 12 & 31) + 0.5) / 4 - 1 - scale) * math.log(2), turn)
            weight = share * math.exp(-((distance / 18) ** 2))
            by_item[item].append((distance, mirrored, ours, theirs, change, weight))
    for item, hits in by_item.items():
        hits.sort(key=lambda hit: hit[0])
        _, mirrored, ours, theirs, changes, weights = map(np.array, zip(*hits, strict=True))
        totals = [weights.max()]
        for seed in range(min(len(hits), voting.SEEDS)):
            moved = np.exp(changes[seed]) * (ours - ours[seed])
            misses = (theirs[seed] + moved - theirs).view(float).reshape(-1, 2)
            near = np.hypot(*((misses + 192) % 384 - 192).T) < np.hypot(10, 0.35 * abs(moved)).clip(
                0, 96
            )
            ratios = np.exp(changes - changes[seed])
            alike = (abs(np.angle(ratios)) < 0.55) & (abs(np.log2(abs(ratios))) < 0.6)
            totals.append(weights[near & alike & (mirrored == mirrored[seed])].sum())
        wholes[item] += max(totals)
    return wholes


def test_votes_are_those_of_a_plain_count(values, backend):
    file, effort = inverted_file([*values, *[values[2]] * 40]), voting.Effort(30, 90)
    queries = [described(ImageOps.mirror(photo("coffee", 220))), b"", values[0]]
    found = file.shortlists(backend, queries, 50, effort, excluded=[-1, -1, 0])
    for number, excluded in ((0, -1), (2, 0)):
        items, votes = (part[found.queries == number].tolist() for part in found[1:])
        expected = plain_votes(file, queries[number], effort, excluded)
        assert dict(zip(items, votes, strict=True)) == pytest.approx(dict(expected), rel=1e-3)
        assert votes == sorted(votes, reverse=True)
    assert SCENES[found.items[0]] == "coffee"
    assert file.shortlists(backend, queries, 2, effort).queries.tolist() == [0, 0, 2, 2]


def test_items_of_the_query_s_own_owner_are_passed_over(values, backend):
    file, owners = inverted_file([values[0]] * 3), np.array([7, 4, 7])
    assert file.shortlists(backend, values[:1], 3, owners=owners, excluded=[7]).items.tolist() == [
        1
    ]


def test_pictures_without_features_get_and_give_no_votes(values, backend):
    assert not inverted_file([b"", b""]).shortlists(backend, [b"", values[0]], 3).items.size
    assert not inverted_file(values[:1]).shortlists(backend, [b""], 3).items.size
