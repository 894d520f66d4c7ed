// Domains x ranges, reduced as they are computed. gpucomp/backends/fractal/dihedral.py has the
// mathematics. Ranges are (panels, SIZE, PANEL). Domains are (SIZE, pitch), of unit length, and
// padded to whole panels with zeros, which never gain more than a real domain does.
//
// variant: -DBLOCK=4
// variant: -DBLOCK=16
// variant: -DDOUBLE=1
// variant: -DBLOCK=16 -DDOUBLE=1

#ifndef BLOCK
#define BLOCK 8
#endif
#if DOUBLE
using real = double;
#else
using real = float;
#endif

constexpr int SIZE = BLOCK * BLOCK, HALF = BLOCK / 2, PANEL = 64;
constexpr int SKEW = HALF * (HALF + 1), MIXED = SIZE / 2;  // Where those parts start.

// A thread block keeps one panel of ranges, and takes the domains STEP at a time. Each thread has
// DOWN domains x ACROSS ranges, with eight sums a pair in its registers.
constexpr int ACROSS = 4, DOWN = 16 / sizeof(real);
constexpr int THREADS = 128, ROWS = THREADS * ACROSS / PANEL, STEP = ROWS * DOWN;
// Values of each block that shared memory holds at once. If that is all, the panel is read once.
constexpr int DEPTH = SIZE * sizeof(real) <= 256 ? SIZE : 256 / sizeof(real);
constexpr int UNROLL = BLOCK <= 8 ? SIZE : 2;
constexpr unsigned WHOLE_WARP = 0xffffffffu;

template <class T, int N> struct __align__(16) Pack { T at[N]; };
using Ranges = Pack<real, ACROSS>;
using Domains = Pack<real, DOWN>;
using Pairs = real[DOWN][ACROSS];

struct Stage {
    Ranges ranges[DEPTH][PANEL / ACROSS];
    Domains domains[DEPTH][ROWS];
};

// A warp is 4 rows x 8 columns of threads, so its reads of shared memory are broadcasts.
__device__ __forceinline__ int my_column() { return threadIdx.x % 8 + threadIdx.x / 32 % 2 * 8; }
__device__ __forceinline__ int my_row() { return threadIdx.x / 8 % 4 + threadIdx.x / 64 * 4; }
__device__ __forceinline__ real magnitude(real x) { return sizeof x == 4 ? fabsf(x) : fabs(x); }

class Matcher {
    Stage& stage;
    const real* domains;
    const real* caps;
    const Ranges* panel;
    const int pitch;
    bool resident = false;

    __device__ __forceinline__ void fetch(int first, int k) {
        __syncthreads();
        if (!resident) {
#pragma unroll 2
            for (int at = threadIdx.x; at < DEPTH * PANEL / ACROSS; at += THREADS)
                stage.ranges[at / (PANEL / ACROSS)][at % (PANEL / ACROSS)] =
                    panel[k * PANEL / ACROSS + at];
        }
        resident = DEPTH == SIZE;
#pragma unroll
        for (int done = 0; done < DEPTH * ROWS; done += THREADS) {
            const int depth = (done + threadIdx.x) / ROWS, row = threadIdx.x % ROWS;
            stage.domains[depth][row] =
                reinterpret_cast<const Domains*>(domains + (k + depth) * (size_t)pitch + first)[row];
        }
        __syncthreads();
    }

    __device__ __forceinline__ void add(Pairs& sums, int of_domain, int of_range) const {
        const Domains d = stage.domains[of_domain % DEPTH][my_row()];
        const Ranges r = stage.ranges[of_range % DEPTH][my_column()];
#pragma unroll
        for (int pair = 0; pair < DOWN * ACROSS; ++pair)
            sums[pair / ACROSS][pair % ACROSS] += d.at[pair / ACROSS] * r.at[pair % ACROSS];
    }

public:
    __device__ Matcher(Stage& stage, const real* domains, const real* caps, int pitch,
                       const real* ranges)
        : stage(stage), domains(domains), caps(caps),
          panel(reinterpret_cast<const Ranges*>(ranges + blockIdx.x * (size_t)(SIZE * PANEL))),
          pitch(pitch) {}

    // This thread's gains, of the STEP domains from `first` on. The whole block must call it.
    __device__ __forceinline__ void match(int first, Pairs& gains) {
        Pairs s{}, u{}, t{}, v{}, m11{}, m12{}, m21{}, m22{};
#pragma unroll UNROLL
        for (int k = 0; k < SKEW; k += 2) {
            if (k % DEPTH == 0) fetch(first, k);
            add(s, k, k), add(u, k + 1, k + 1);
        }
#pragma unroll UNROLL
        for (int k = SKEW; k < MIXED; k += 2) {
            if (k % DEPTH == 0) fetch(first, k);
            add(t, k, k), add(v, k + 1, k + 1);
        }
#pragma unroll UNROLL
        for (int k = MIXED; k < SIZE; k += 2) {
            if (k % DEPTH == 0) fetch(first, k);
            add(m11, k, k), add(m12, k + 1, k), add(m21, k, k + 1), add(m22, k + 1, k + 1);
        }
        const Domains cap = reinterpret_cast<const Domains*>(caps + first)[my_row()];
#pragma unroll
        for (int pair = 0; pair < DOWN * ACROSS; ++pair) {
            const int i = pair / ACROSS, j = pair % ACROSS;
            const auto largest = [](real a, real b, real c, real d) {
                return max(magnitude(a + b) + magnitude(c + d), magnitude(a - b) + magnitude(c - d));
            };
            const real peak =
                max(largest(s[i][j] + t[i][j], u[i][j] + v[i][j], m11[i][j], m22[i][j]),
                    largest(s[i][j] - t[i][j], u[i][j] - v[i][j], m12[i][j], m21[i][j]));
            const real length = min(peak, cap.at[i]);
            gains[i][j] = length * (2 * peak - length);
        }
    }
};

// In the next three kernels blockIdx.y takes every gridDim.y-th step of the domains.

// `out` is (pitch, panels x PANEL).
extern "C" __global__ void __launch_bounds__(THREADS)
errors(const real* domains, const real* caps, int pitch, const real* ranges, const real* norms,
       float* out) {
    __shared__ Stage stage;
    Matcher matcher(stage, domains, caps, pitch, ranges);
    const int column = blockIdx.x * PANEL + my_column() * ACROSS;
    for (int first = blockIdx.y * STEP; first < pitch; first += gridDim.y * STEP) {
        Pairs gains;
        matcher.match(first, gains);
        const Ranges norm = *reinterpret_cast<const Ranges*>(norms + column);
#pragma unroll
        for (int i = 0; i < DOWN; ++i) {
            Pack<float, ACROSS> error;
#pragma unroll
            for (int j = 0; j < ACROSS; ++j)
                error.at[j] = sqrtf(max(float(norm.at[j] * norm.at[j] - gains[i][j]), 0.f)) / BLOCK;
            const size_t row = first + my_row() * DOWN + i;
            *reinterpret_cast<Pack<float, ACROSS>*>(out + row * gridDim.x * PANEL + column) = error;
        }
    }
}

// A panel meets only its first `limits[panel]` domains. The pairs that gain what their range needs
// are added to `counts`, or with `as_bits` set in `words`, which is (pitch, panels x 2).
extern "C" __global__ void __launch_bounds__(THREADS, 3)
cover(const real* domains, const real* caps, int pitch, const real* ranges, const real* needs,
      const int* limits, int* counts, unsigned* words, int as_bits) {
    __shared__ Stage stage;
    Matcher matcher(stage, domains, caps, pitch, ranges);
    const int limit = limits[blockIdx.x];
    for (int first = blockIdx.y * STEP; first < limit; first += gridDim.y * STEP) {
        Pairs gains;
        matcher.match(first, gains);
        const Ranges need = reinterpret_cast<const Ranges*>(needs + blockIdx.x * PANEL)[my_column()];
#pragma unroll
        for (int i = 0; i < DOWN; ++i) {
            unsigned word = 0;
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) word |= unsigned(gains[i][j] >= need.at[j]) << j;
            word <<= threadIdx.x % 8 * ACROSS;
#pragma unroll
            for (int flip = 1; flip < 8; flip *= 2) word |= __shfl_xor_sync(WHOLE_WARP, word, flip);
            if (threadIdx.x % 8 || !word) continue;
            const size_t row = first + my_row() * DOWN + i;
            if (as_bits) words[(row * gridDim.x + blockIdx.x) * 2 + my_column() / 8] = word;
            else atomicAdd(counts + row, __popc(word));
        }
    }
}

// Each range's largest gain over `count` domains, and the first domain that gives it.
extern "C" __global__ void __launch_bounds__(THREADS)
best(const real* domains, const real* caps, int pitch, const real* ranges, int count, real* gain,
     int* index) {
    __shared__ Stage stage;
    __shared__ real most[ROWS][PANEL];
    __shared__ int which[ROWS][PANEL];
    Matcher matcher(stage, domains, caps, pitch, ranges);
    real* my_most = &most[my_row()][my_column() * ACROSS];
    int* my_which = &which[my_row()][my_column() * ACROSS];
    for (int j = 0; j < ACROSS; ++j) my_most[j] = -1, my_which[j] = 0;
    for (int first = blockIdx.y * STEP; first < count; first += gridDim.y * STEP) {
        Pairs gains;
        matcher.match(first, gains);
#pragma unroll
        for (int pair = 0; pair < DOWN * ACROSS; ++pair) {
            const int i = pair / ACROSS, j = pair % ACROSS;
            if (gains[i][j] > my_most[j])
                my_most[j] = gains[i][j], my_which[j] = first + my_row() * DOWN + i;
        }
    }
    __syncthreads();
    const int lane = threadIdx.x;
    if (lane >= PANEL) return;
    int winner = 0;
    for (int row = 1; row < ROWS; ++row) {
        const real lead = most[row][lane] - most[winner][lane];
        if (lead > 0 || (lead == 0 && which[row][lane] < which[winner][lane])) winner = row;
    }
    const size_t at = (blockIdx.y * (size_t)gridDim.x + blockIdx.x) * PANEL + lane;
    gain[at] = most[winner][lane];
    index[at] = which[winner][lane];
}

// Centres a window and splits it by symmetry. A thread to a window, and a block to a panel.
extern "C" __global__ void __launch_bounds__(PANEL)
split(const float* __restrict__ image, int width, const long long* corners, int count, int scale,
      real* values, real* norms) {
    const int window = blockIdx.x * PANEL + threadIdx.x;
    const float* corner = image + corners[min(window, count - 1)];
    const auto cell = [=](int y, int x) -> real {
        const float* p = corner + (y * (size_t)width + x) * scale;
        return scale == 1 ? p[0] : ((p[0] + p[width]) + (p[1] + p[width + 1])) / 4;
    };
    const real origin = cell(0, 0);  // Taken away first, so that a flat block is exactly zero.
    real mean = 0;
#pragma unroll 4
    for (int at = 0; at < SIZE; ++at) mean += cell(at / BLOCK, at % BLOCK) - origin;
    mean = origin + mean / SIZE;

    struct Parts { real ee, oo, eo, oe; };
    const auto mirrored = [=](int y, int x) -> Parts {
        const int below = BLOCK - 1 - y, right = BLOCK - 1 - x;
        const real a = cell(y, x) - mean, b = cell(y, right) - mean;
        const real c = cell(below, x) - mean, d = cell(below, right) - mean;
        return {(a + b) + (c + d), (a - b) - (c - d), (a - b) + (c - d), (a + b) - (c + d)};
    };
    real* mine = values + blockIdx.x * (size_t)(SIZE * PANEL) + threadIdx.x;
    real energy = 0;
    const auto put = [&](int& k, real weight, real first, real second) {
        first *= weight, second *= weight;
        mine[k++ * PANEL] = first;
        mine[k++ * PANEL] = second;
        energy += first * first + second * second;
    };
    constexpr real ROOT = 0.35355339059327376;  // sqrt(1/8)
    int symmetric = 0, skew = SKEW, mixed = MIXED;
#pragma unroll 1
    for (int at = 0; at < HALF * HALF; ++at) {
        const int y = at / HALF, x = at % HALF;
        const Parts p = mirrored(y, x), q = mirrored(x, y);
        put(mixed, 0.5, p.eo, q.oe);
        if (x >= y) put(symmetric, x == y ? real(0.25) : ROOT, p.ee + q.ee, p.oo + q.oo);
        else put(skew, ROOT, p.ee - q.ee, p.oo - q.oo);
    }
    norms[window] = sqrt(energy);
}
