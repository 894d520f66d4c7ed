// The kernels of backends/local/voting.py, which describes postings and hits.
// Its constants come as defines.

typedef unsigned long long Bits;
constexpr float TAU = 6.28318530718f;
constexpr Bits FLIPPED = ~0ULL << 32;

// A thread to a code. Counting the bits again for each place is cheaper than keeping the keys.
extern "C" __global__ void nearest_words(int count, const Bits* halves, const Bits* __restrict__ words,
                                         int word_count, int k, int* out) {
    const long long n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    const Bits half = halves[n];
    for (int place = 0, last = -1; place < k; ++place) {
        int least = NO_KEY;
        for (int word = 0; word < word_count; ++word) {
            const int key = __popcll(half ^ words[word]) << SHIFT | word;
            if (key > last) least = min(least, key);
        }
        out[n * k + place] = last = least;
    }
}

// A thread to a feature. It reads its postings twice: to count the distances, and to keep the hits.
extern "C" __global__ void find_hits(
    int count, const long long* asked, const Bits* ours, const int* invariant, const int* flipped,
    const long long* __restrict__ starts, const Bits* __restrict__ signatures,
    const unsigned* __restrict__ tags, const unsigned short* __restrict__ poses,
    const long long* __restrict__ owners, const int* order, const float* weight_of,
    const long long* limits, long long* keys, int* hit_poses, float* weights) {
    const long long n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    const long long items = limits[0], words = limits[1], k = limits[2], enough = limits[3];
    const long long query = asked[3 * n], excluded = asked[3 * n + 1], row = n * MAX_HITS;
    const float* own_weights = weight_of + asked[3 * n + 2] * (MAX_DISTANCE + 1);
    int counts[MAX_DISTANCE + 1] = {}, hit_items[MAX_HITS];
    int cut = MAX_DISTANCE, ties = MAX_HITS, kept = 0;
    float mass = 1;
    for (int keeping = 0; keeping < 2; ++keeping) {
        for (long long visit = 0, seen = 0; visit < words && seen < enough; ++visit) {
            const int second = flipped[n * k + order[2 * visit + 1]], mirrored = second & 1;
            const int word = invariant[n * k + order[2 * visit]] * FLIPPED_WORDS + (second >> 1);
            const long long start = starts[word], stop = min(starts[word + 1], start + limits[4]);
            const Bits signature = mirrored ? ours[n] ^ FLIPPED : ours[n];
            seen += stop - start;
            for (long long at = start; at < stop; ++at) {
                const int distance = __popcll(signatures[at] ^ signature);
                if (distance > cut) continue;
                const int item = tags[at] >> ITEM_SHIFT;
                if (item >= items || (limits[5] ? owners[item] : item) == excluded) continue;
                if (!keeping) ++counts[distance];
                if (!keeping || (distance == cut && ties-- <= 0)) continue;
                const long long pair = query * MAX_ITEMS + item;
                keys[row + kept] = (pair << DISTANCE_BITS | distance) << SLOT_BITS | (row + kept);
                hit_poses[row + kept] = ((tags[at] & 127) ^ mirrored << 6) << 16 | poses[at];
                weights[row + kept] = own_weights[distance];
                hit_items[kept++] = item;
                mass += weight_of[distance];
            }
        }
        if (!keeping)
            for (cut = 0; cut < MAX_DISTANCE && counts[cut] < ties; ++cut) ties -= counts[cut];
    }
    for (int hit = 0; hit < kept; ++hit) {
        int burst = 0;
        for (int other = 0; other < kept; ++other) burst += hit_items[other] == hit_items[hit];
        weights[row + hit] /= sqrtf(mass * burst);
    }
    for (int hit = kept; hit < MAX_HITS; ++hit) keys[row + hit] = -1;
}

// Our place and theirs, and the scaling and the turn from one to the other.
struct Hit {
    float x, y, u, v, octaves, turns, sign, weight;
    __device__ Hit(long long key, const int* poses, const float* weights, const float* points) {
        const int slot = key & ((1 << SLOT_BITS) - 1), pose = poses[slot];
        const float* point = points + slot / MAX_HITS * 5;
        sign = 1 - 2 * (pose >> 22), weight = weights[slot];
        x = sign * point[0], y = point[1];
        u = float(CELL) * (pose & 63), v = float(CELL) * (pose >> 6 & 63);
        octaves = (pose >> 12 & 31) * 0.25f - 0.875f - point[2];
        const float angle = point[3] * (1 / TAU);
        turns = ((pose >> 17 & 31) + 0.5f) / 32 - (sign > 0 ? angle : 0.5f - angle);
    }
    __device__ bool is_whole() const { return x == 0; }
};

__device__ inline float wrapped(float value, float period) {
    return value - period * rintf(value * (1 / period));
}

// A thread to a query's hits in one item.
extern "C" __global__ void score_items(int count, const long long* groups, const long long* keys,
                                       const int* poses, const float* weights, const float* points,
                                       float* out) {
    const long long n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    const long long first = groups[2 * n], last = groups[2 * n + 1];
    float whole = 0, best = 0;
    for (long long at = first, seeds = 0; at < last; ++at) {
        const Hit seed(keys[at], poses, weights, points);
        if (seed.is_whole()) whole = max(whole, seed.weight);
        else best = max(best, seed.weight);
        if (seed.is_whole() || seeds++ >= SEEDS) continue;
        const float zoom = exp2f(seed.octaves);
        const float a = zoom * cosf(seed.turns * TAU), d = zoom * sinf(seed.turns * TAU);
        float total = 0;
        for (long long other = first; other < last; ++other) {
            const Hit hit(keys[other], poses, weights, points);
            const float dx = hit.x - seed.x, dy = hit.y - seed.y;
            const float x = a * dx - d * dy, y = d * dx + a * dy;
            const float across = wrapped(seed.u + x - hit.u, PERIOD);
            const float down = wrapped(seed.v + y - hit.v, PERIOD);
            const float reach = float(SLACK * SLACK) + float(DRIFT * DRIFT) * (x * x + y * y);
            if (!hit.is_whole() && hit.sign == seed.sign &&
                across * across + down * down < min(reach, float(PERIOD * PERIOD / 16)) &&
                fabsf(wrapped(hit.turns - seed.turns, 1)) < float(MAX_TURN) / TAU &&
                fabsf(hit.octaves - seed.octaves) < float(MAX_OCTAVES))
                total += hit.weight;
        }
        best = max(best, total);
    }
    out[n] = whole + best;
}
