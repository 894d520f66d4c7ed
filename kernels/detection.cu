// The kernels of backends/local/detection.py, which describes the octaves and their table.
// Its constants come as defines.

constexpr int COLUMNS = 5;  // Of the table: start, height, width, picture and octave.
constexpr float TAU = 6.28318530718f;

// A column of blocks to an octave. Each thread takes every so-many-th of its pixels.
#define EACH_PIXEL(at, count) \
    for (int at = blockIdx.y * blockDim.x + threadIdx.x; at < (count); at += gridDim.y * blockDim.x)

struct Octave {
    long long start;
    int height, width, size;
    __device__ Octave(const long long* row)
        : start(row[0]), height(row[1]), width(row[2]), size(row[1] * row[2]) {}
};

// Level 1 of a picture's own octaves holds its pixels until level 0 has been blurred from them.
extern "C" __global__ void load_pictures(const long long* table, const long long* sources,
                                         const unsigned char* greys, float* levels) {
    const Octave octave(table + blockIdx.x * COLUMNS);
    const unsigned char* grey = greys + sources[blockIdx.x];
    EACH_PIXEL(at, octave.size) levels[octave.start + octave.size + at] = grey[at];
}

extern "C" __global__ void halve(const long long* table, const long long* before, float* levels) {
    const Octave octave(table + blockIdx.x * COLUMNS), finer(before + blockIdx.x * COLUMNS);
    const float* source = levels + finer.start + STEPS * finer.size;
    EACH_PIXEL(at, octave.size)
        levels[octave.start + at] = source[at / octave.width * 2 * finer.width + at % octave.width * 2];
}

// Nine taps along one axis, from a level of one array to a level of another. Edges are repeated.
extern "C" __global__ void blur(const long long* table, const float* __restrict__ taps, int along_x,
                                const float* __restrict__ source, int from, float* out, int to) {
    const Octave octave(table + blockIdx.x * COLUMNS);
    const int stride = along_x ? 1 : octave.width, length = along_x ? octave.width : octave.height;
    EACH_PIXEL(at, octave.size) {
        const float* middle = source + octave.start + from * octave.size + at;
        const int place = along_x ? at % octave.width : at / octave.width;
        float sum = taps[0] * *middle;
        for (int k = 1; k <= 4; ++k)
            sum += taps[k] * (middle[-min(k, place) * stride] + middle[min(k, length - 1 - place) * stride]);
        out[octave.start + to * octave.size + at] = sum;
    }
}

extern "C" __global__ void hessian(const long long* table, const float* __restrict__ gains,
                                   const float* __restrict__ levels, float* responses) {
    const Octave octave(table + blockIdx.x * COLUMNS);
    const int w = octave.width;
    EACH_PIXEL(at, LEVELS * octave.size) {
        const int x = at % w, y = at / w % octave.height;
        float response = 0;
        if (x > 0 && y > 0 && x < w - 1 && y < octave.height - 1) {
            const float* p = levels + octave.start + at;
            const float xx = p[-1] + p[1] - 2 * p[0], yy = p[-w] + p[w] - 2 * p[0];
            const float xy = 0.25f * (p[-w - 1] - p[-w + 1] - p[w - 1] + p[w + 1]);
            response = gains[at / octave.size] * (xx * yy - xy * xy);
        }
        responses[octave.start + at] = response;
    }
}

extern "C" __global__ void mark_blobs(const long long* table, const float* __restrict__ responses,
                                      bool* marks) {
    const Octave octave(table + blockIdx.x * COLUMNS);
    const int w = octave.width;
    EACH_PIXEL(at, LEVELS * octave.size) {
        const int x = at % w, y = at / w % octave.height, level = at / octave.size;
        const float* p = responses + octave.start + at;
        bool peak = level >= 1 && level <= STEPS && min(x, y) >= MARGIN && x < w - MARGIN &&
                    y < octave.height - MARGIN && *p > float(MIN_RESPONSE);
        for (int n = 0; n < 27 && peak; ++n) {
            const int offset = (n / 9 - 1) * octave.size + (n / 3 % 3 - 1) * w + n % 3 - 1;
            // A tie goes to the neighbour that comes first in the level, or just below it.
            peak = n == 4 || (n >= 9 && n < 13) ? *p > p[offset] : *p >= p[offset];
        }
        marks[octave.start + at] = peak;
    }
}

// Where the parabola through three values has its top, from the middle one.
__device__ inline float vertex(float before, float peak, float after) {
    return 0.5f * (after - before) / max(2 * peak - before - after, 1e-12f);
}

extern "C" __global__ void locate_blobs(int count, const long long* places, const long long* rows,
                                        const long long* table, const float* responses, float* out) {
    const int n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    const Octave octave(table + rows[n] * COLUMNS);
    const int at = places[n] - octave.start, w = octave.width;
    const float* p = responses + places[n];
    out[4 * n] = at % w + vertex(p[-1], *p, p[1]);
    out[4 * n + 1] = at / w % octave.height + vertex(p[-w], *p, p[w]);
    out[4 * n + 2] = at / octave.size + vertex(p[-octave.size], *p, p[octave.size]);
    out[4 * n + 3] = *p;
}

// A block to a patch.
extern "C" __global__ void sample(int count, const float* frames, const long long* planes,
                                  const float* __restrict__ levels, const float* grid, int size,
                                  float* out) {
    for (long long n = blockIdx.x; n < count; n += gridDim.x) {
        const Octave plane(planes + n * COLUMNS);
        const float* frame = frames + 4 * n;
        for (int at = threadIdx.x; at < size; at += blockDim.x) {
            float x = frame[0] + grid[size + at] * frame[2] - grid[at] * frame[3];
            float y = frame[1] + grid[size + at] * frame[3] + grid[at] * frame[2];
            x = min(max(x, 0.f), plane.width - 1.01f), y = min(max(y, 0.f), plane.height - 1.01f);
            const int left = x, top = y;
            const float* p = levels + plane.start + top * plane.width + left;
            const float above = p[0] + (x - left) * (p[1] - p[0]);
            const float below = p[plane.width] + (x - left) * (p[plane.width + 1] - p[plane.width]);
            out[n * size + at] = above + (y - top) * (below - above);
        }
    }
}

extern "C" __global__ void orient(int count, const float* __restrict__ patches,
                                  const float* __restrict__ window, float* out) {
    constexpr int SIDE = ROUND_PATCH + 2, WRAP = ANGLE_BINS - 1;
    const long long n = blockIdx.x * blockDim.x + threadIdx.x;
    if (n >= count) return;
    float bins[ANGLE_BINS] = {}, smooth[ANGLE_BINS];
    for (int at = 0; at < ROUND_PATCH * ROUND_PATCH; ++at) {
        const float* p = patches + n * SIDE * SIDE + (at / ROUND_PATCH + 1) * SIDE + at % ROUND_PATCH + 1;
        const float dx = p[1] - p[-1], dy = p[SIDE] - p[-SIDE], across = fabsf(dx), down = fabsf(dy);
        const float ratio = min(across, down) / (max(across, down) + 1e-12f);
        float turn = ratio * (0.1685f - 0.0435f * ratio);
        if (down > across) turn = 0.25f - turn;
        if (dx < 0) turn = 0.5f - turn;
        const float bin = (dy < 0 ? 1 - turn : turn) * ANGLE_BINS;
        const int lower = bin;
        const float weight = sqrtf(dx * dx + dy * dy) * window[at], share = weight * (bin - lower);
        bins[lower & WRAP] += weight - share;
        bins[(lower + 1) & WRAP] += share;
    }
    int best = 0;
    for (int at = 0; at < ANGLE_BINS; ++at) {
        smooth[at] = 0;
        for (int away = -3; away <= 3; ++away) smooth[at] += (4 - abs(away)) * bins[(at + away) & WRAP];
        if (smooth[at] > smooth[best]) best = at;
    }
    const float offset = vertex(smooth[(best - 1) & WRAP], smooth[best], smooth[(best + 1) & WRAP]);
    out[n] = (best + offset) * (TAU / ANGLE_BINS);
}

// A block to a patch, and a thread to each direction of each row of cells.
extern "C" __global__ void count_gradients(int count, const float* __restrict__ patches,
                                           const float* __restrict__ weights, float* out) {
    constexpr int SIDE = PATCH + 2;
    const int direction = threadIdx.x % DIRECTIONS, cell_row = threadIdx.x / DIRECTIONS;
    const float east = cosf(direction * (TAU / DIRECTIONS)), south = sinf(direction * (TAU / DIRECTIONS));
    for (long long n = blockIdx.x; n < count; n += gridDim.x) {
        float sums[CELLS] = {};
        for (int row = 0; row < PATCH; ++row) {
            const float weight = weights[row * CELLS + cell_row];
            for (int column = 0; column < PATCH && weight > 0; ++column) {
                const float* p = patches + n * SIDE * SIDE + (row + 1) * SIDE + column + 1;
                const float dx = p[1] - p[-1], dy = p[SIDE] - p[-SIDE];
                const float share = max(east * dx + south * dy - 0.6f * sqrtf(dx * dx + dy * dy), 0.f);
                for (int cell = 0; cell < CELLS; ++cell)
                    sums[cell] += share * weight * weights[column * CELLS + cell];
            }
        }
        for (int cell = 0; cell < CELLS; ++cell)
            out[((n * CELLS + cell_row) * CELLS + cell) * DIRECTIONS + direction] = sums[cell];
    }
}
