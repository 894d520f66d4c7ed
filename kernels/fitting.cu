// The kernels of backends/local/fitting.py, which describes jobs and models.
// Its constants come as defines. Codes are by half and then by feature.

typedef unsigned long long Bits;
constexpr float PI = 3.14159265359f;

struct Job { long long ours, our_count, theirs, their_count, sign, slot; };
struct Model { double a, b, c, d, e, f, inliers, support; };
struct Point { float x, y, octaves, angle, scale; };
struct Match { float x, y, u, v, scale, support, octaves, turn; };

// A block to a pair, and a thread to each of their features. A pair is a job and its mirrored twin.
extern "C" __global__ void match_codes(int count, const Job* pairs, const Bits* __restrict__ codes,
                                       long long length, int* keys) {
    for (int n = blockIdx.x; n < count; n += gridDim.x) {
        const Job job = pairs[2 * n];
        for (int j = threadIdx.x; j < job.their_count; j += blockDim.x) {
            const Bits first = codes[job.theirs + j], second = codes[length + job.theirs + j];
            int plain = NO_KEY, mirrored = NO_KEY;
            for (int i = 1; i < job.our_count; ++i) {
                const int invariant = __popcll(first ^ codes[job.ours + i]);
                const int flipped = __popcll(second ^ codes[length + job.ours + i]);
                plain = min(plain, (invariant + flipped) << SHIFT | i);
                mirrored = min(mirrored, (invariant + 64 - flipped) << SHIFT | i);
            }
            keys[job.slot + j] = plain, keys[pairs[2 * n + 1].slot + j] = mirrored;
        }
    }
}

__device__ inline bool strays(float radians) {
    return fabsf(radians - 2 * PI * rintf(radians * (0.5f / PI))) >= float(MAX_TURN);
}

__device__ inline float zoom_of(const Model& t) { return sqrt(max(t.a * t.e - t.b * t.d, 1e-9)); }

// The same, but only our features that a job's model puts near one of theirs can match it.
extern "C" __global__ void match_guided(int count, const Job* jobs, const Point* __restrict__ points,
                                        const Bits* __restrict__ codes, long long length,
                                        const Model* models, int* keys) {
    for (int n = blockIdx.x; n < count; n += gridDim.x) {
        const Job job = jobs[n];
        const Model t = models[n];
        const float sign = job.sign, zoom = zoom_of(t), octaves = log2f(zoom);
        const float a = t.a * sign, b = t.b, c = t.c, d = t.d * sign, e = t.e, f = t.f;
        const float turn = atan2f(t.d - t.b, t.a + t.e) + (sign < 0) * PI;
        for (int j = threadIdx.x; j < job.their_count; j += blockDim.x) {
            const Point q = points[job.theirs + j];
            const float reach = 2 * (float(SLACK) * max(1.f, zoom) + float(SLACK_BY_SCALE) * q.scale);
            int key = NO_KEY;
            for (int i = 1; i < job.our_count; ++i) {
                const Point& p = points[job.ours + i];
                const float across = a * p.x + b * p.y + c - q.x, down = d * p.x + e * p.y + f - q.y;
                if (!(across * across + down * down < reach * reach) ||
                    fabsf(q.octaves - p.octaves - octaves) >= float(MAX_OCTAVES) ||
                    strays(q.angle - sign * p.angle - turn))
                    continue;
                const int invariant = __popcll(codes[job.ours + i] ^ codes[job.theirs + j]);
                const int flipped = __popcll(codes[length + job.ours + i] ^ codes[length + job.theirs + j]);
                key = min(key, (invariant + (sign < 0 ? 64 - flipped : flipped)) << SHIFT | i);
            }
            keys[job.slot + j] = key;
        }
    }
}

// The similarity transform of one match, and a weight of 1 for those that roughly agree.
__device__ int propose(const Match* matches, int count, int seed, Model& t, float* weights) {
    const Match s = matches[seed];
    const float a = exp2f(s.octaves) * cosf(s.turn), d = exp2f(s.octaves) * sinf(s.turn);
    t.a = t.e = a, t.b = -d, t.c = s.u - a * s.x + d * s.y, t.d = d, t.f = s.v - d * s.x - a * s.y;
    int agreeing = 0;
    for (int at = 0; at < count; ++at) {
        const Match& m = matches[at];
        const float dx = m.x - s.x, dy = m.y - s.y, x = a * dx - d * dy, y = d * dx + a * dy;
        const float across = s.u + x - m.u, down = s.v + y - m.v;
        const float reach = float(PROPOSAL_SLACK * PROPOSAL_SLACK) + float(DRIFT * DRIFT) * (x * x + y * y);
        const bool agrees = across * across + down * down < reach &&
                            fabsf(m.octaves - s.octaves) < float(MAX_OCTAVES) && !strays(m.turn - s.turn);
        weights[at] = agrees, agreeing += agrees;
    }
    return agreeing;
}

// Reweighted least squares over the matches with a weight. Inliers end with one over 0.5.
__device__ int refine(const Match* matches, int count, Model& t, float* weights) {
    int inliers = 0;
    for (int step = 0; step < 4; ++step) {
        double n = 0, x = 0, y = 0, u = 0, v = 0, xx = 0, xy = 0, yy = 0, xu = 0, yu = 0, xv = 0, yv = 0;
        for (int at = 0; at < count; ++at) {
            const Match& m = matches[at];
            const double w = weights[at], wx = w * m.x, wy = w * m.y;
            n += w, x += wx, y += wy, u += w * m.u, v += w * m.v;
            xx += wx * m.x, xy += wx * m.y, yy += wy * m.y;
            xu += wx * m.u, yu += wy * m.u, xv += wx * m.v, yv += wy * m.v;
        }
        if (n == 0) return 0;
        xx += PRIOR - x * x / n, xy -= x * y / n, yy += PRIOR - y * y / n;
        xu += PRIOR * t.a - x * u / n, yu += PRIOR * t.b - y * u / n;
        xv += PRIOR * t.d - x * v / n, yv += PRIOR * t.e - y * v / n;
        const double determinant = xx * yy - xy * xy;
        t.a = (yy * xu - xy * yu) / determinant, t.b = (xx * yu - xy * xu) / determinant;
        t.d = (yy * xv - xy * yv) / determinant, t.e = (xx * yv - xy * xv) / determinant;
        t.c = (u - t.a * x - t.b * y) / n, t.f = (v - t.d * x - t.e * y) / n;
        const double slack = SLACK * max(1.f, zoom_of(t));
        inliers = 0;
        for (int at = 0; at < count; ++at) {
            if (weights[at] == 0) continue;
            const Match& m = matches[at];
            const double across = t.a * m.x + t.b * m.y + t.c - m.u, down = t.d * m.x + t.e * m.y + t.f - m.v;
            const double allowed = max(3 - step, 1) * (slack + SLACK_BY_SCALE * m.scale);
            const double error = (across * across + down * down) / (allowed * allowed);
            weights[at] = 1 / (1 + error * error), inliers += error < 1;
        }
    }
    return inliers;
}

// Put keys of their features first in `partners`: all if guided, or else the nearest.
__device__ int one_to_one(const Job& job, const int* keys, int* partners, bool guided) {
    for (int i = 0; i < job.our_count; ++i) partners[i] = NO_KEY;
    for (int j = 1; j < job.their_count; ++j)
        if (keys[j] >> SHIFT <= (guided ? MAX_GUIDED_DISTANCE : MAX_DISTANCE))
            partners[keys[j] & INDEX] = min(partners[keys[j] & INDEX], (keys[j] & ~INDEX) | j);
    int found = 0;
    for (int i = 1; i < job.our_count; ++i) {
        const int key = partners[i];
        if (key == NO_KEY) continue;
        int at = found;
        for (; !guided && at && partners[at - 1] > key; --at) partners[at] = partners[at - 1];
        partners[at] = key, found = guided ? found + 1 : min(found + 1, TENTATIVE);
    }
    return found;
}

// A thread to a job. It finds a model, or if guided it refines it and puts its inliers first.
extern "C" __global__ void find_consensus(int count, const Job* jobs, const Point* points,
                                          const int* all_keys, int* all_partners, Match* all_matches,
                                          float* all_weights, Model* models, int guided) {
    const int n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    const Job job = jobs[n];
    const int* keys = all_keys + job.slot;
    int* partners = all_partners + job.slot;
    Match* matches = all_matches + job.slot;
    float* weights = all_weights + job.slot;
    const int found = one_to_one(job, keys, partners, guided);
    for (int at = 0; at < found; ++at) {
        const int j = partners[at] & INDEX, distance = partners[at] >> SHIFT;
        const Point p = points[job.ours + (keys[j] & INDEX)], q = points[job.theirs + j];
        const float sign = job.sign, support = min(1.f, float(WORTHLESS - distance) / (WORTHLESS - SURE));
        const float turn = q.angle - sign * p.angle - (sign < 0) * PI;
        matches[at] = {sign * p.x, p.y, q.x, q.y, q.scale, support, q.octaves - p.octaves, turn};
        weights[at] = 1;
    }
    Model trial = models[n];
    if (guided) {
        refine(matches, found, trial, weights);
        int inliers = 0;
        trial.support = 0;
        for (int at = 0; at < found; ++at)
            if (weights[at] > 0.5f) trial.support += matches[at].support, matches[inliers++] = matches[at];
        trial.inliers = inliers, models[n] = trial;
        return;
    }
    const int proposals = min(found, PROPOSALS);
    int agreeing[PROPOSALS], most = MIN_INLIERS - 1;
    for (int seed = 0; seed < proposals; ++seed) agreeing[seed] = propose(matches, found, seed, trial, weights);
    for (int round = 0; round < min(REFINED, proposals); ++round) {
        int seed = 0;
        for (int other = 0; other < proposals; ++other)
            if (agreeing[other] > agreeing[seed]) seed = other;
        if (agreeing[seed] <= most) break;
        agreeing[seed] = 0;
        propose(matches, found, seed, trial, weights);
        const int inliers = refine(matches, found, trial, weights);
        if (inliers > most) trial.inliers = most = inliers, models[n] = trial;
    }
}
