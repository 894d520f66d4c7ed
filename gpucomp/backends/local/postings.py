"""Voting in an inverted file. It follows pointers, so it runs on the CPU whichever the backend.

A posting is a 64-bit signature and a uint32 tag. From its lowest bit up, the tag holds the
feature's angle, whether its code was mirrored to reach its word, and its item.
"""

import numpy as np

from gpucomp.backends.jit import kernel
from gpucomp.backends.simd import popcount

ANGLE_BITS = 4
ITEM_SHIFT = ANGLE_BITS + 1
#: The bits of a signature that mirroring inverts.
FLIPPED_BITS = np.uint64(0xFFFFFFFF00000000)
#: An item's votes are kept apart by mirroring, and by this many angles of rotation.
BINS = 8


@kernel
def vote(
    postings: tuple[np.ndarray, np.ndarray, np.ndarray],
    query: tuple[np.ndarray, np.ndarray, np.ndarray],
    weights: np.ndarray,
    enough: int,
    most: int,
    owners: np.ndarray,
    owner: int,
    tally: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The items that one query's features vote for, and each one's score.

    Args:
        postings: Where each word's postings start, and their signatures and tags.
        query: For each feature, the words to visit in turn, as `inverted.probes` gives them; its
            signature; and its angle in the unit of the tags.
        weights: A vote's weight by Hamming distance. Beyond its end there is no vote.
        enough: A feature visits no further word once it has seen this many postings.
        most: The postings that are read of any one word.
        owners: Items whose entry is `owner` get no vote.
        tally: (items, 2 * BINS + 1) float32 zeros, which are left as zeros.
    """
    (starts, signatures, tags), (probes, asked, angles) = postings, query
    hits, hit_weights = np.empty(enough + most, np.int64), np.empty(enough + most, np.float32)
    touched, count = np.empty(len(tally), np.int64), 0
    for feature in range(len(probes)):
        seen, found, mass = 0, 0, 0.0
        for probe in probes[feature]:
            mirrored = probe & 1
            signature = asked[feature] ^ FLIPPED_BITS if mirrored else asked[feature]
            start = np.int64(starts[probe >> 1])
            stop = min(np.int64(starts[(probe >> 1) + 1]), start + most)
            listed = signatures[start:stop]
            for at in range(len(listed)):
                distance = popcount(listed[at] ^ signature)
                if distance < len(weights):
                    hits[found] = tags[start + at] ^ (mirrored << ANGLE_BITS)
                    hit_weights[found] = weights[distance]
                    mass += weights[distance]
                    found += 1
            seen += len(listed)
            if seen >= enough:
                break
        # A feature that matches everywhere says little (Jégou, Douze and Schmid 2009).
        share = (4.0 if feature == 0 else 1.0) / np.sqrt(1 + mass)
        for hit in range(found):
            item, mirrored = hits[hit] >> ITEM_SHIFT, (hits[hit] >> ANGLE_BITS) & 1
            # A tag in a large file is not checked before it gets here.
            if item >= len(tally) or owners[item] == owner or tally[item, -1] == feature + 1:
                continue
            if not tally[item, -1]:
                touched[count] = item
                count += 1
            tally[item, -1] = feature + 1  # One vote from each feature for each item.
            turn = hits[hit] + angles[feature] if mirrored else hits[hit] - angles[feature]
            sector = (turn & ((1 << ANGLE_BITS) - 1)) * BINS >> ANGLE_BITS
            tally[item, mirrored * BINS + sector] += share * hit_weights[hit]
    scores = np.zeros(count, np.float32)
    for place in range(count):
        votes = tally[touched[place]]
        for sector in range(2 * BINS):
            following = sector + 1 if (sector + 1) % BINS else sector + 1 - BINS
            scores[place] = max(scores[place], votes[sector] + votes[following])
        for sector in range(2 * BINS + 1):
            votes[sector] = 0
    return touched[:count], scores
