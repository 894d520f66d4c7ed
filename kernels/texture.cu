// From a tile's pixels to its labels. gpucomp/backends/texture/__init__.py defines each result.
// Arrays are stacks of planes. A thread has one cell, so a warp reads each plane in one piece.

constexpr int CELL = 4, WIDE = 64, NARROW = 32;
// The wide layer is worked out this many units at a time. All at once take 8 s more to compile.
constexpr int PART = 16;
constexpr float NOISE = 0.3f;

__device__ inline int clamped(int at, int size) { return min(max(at, 0), size - 1); }

__device__ inline int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void cells(const unsigned char* __restrict__ pixels, int bands, int rows,
                                 int columns, float* luma, float* means) {
    const int cell = thread_number();
    const long long area = (long long)rows * columns;
    if (cell >= area) return;
    const long long first = (long long)(cell / columns) * CELL * columns + cell % columns;

    float4 bright[CELL] = {};
    for (int band = 0; band < bands; ++band) {
        const int in_256ths = band == 0 ? 77 : band == 1 ? 150 : band == 2 ? 29 : 0;
        const float weight = bands < 3 ? 1.0f / bands : in_256ths / 256.0f;
        int sum = 0;
#pragma unroll
        for (int y = 0; y < CELL; ++y) {
            const uchar4 p = ((const uchar4*)pixels)[band * area * CELL + first + y * columns];
            sum += p.x + p.y + p.z + p.w;
            bright[y].x += weight * p.x, bright[y].y += weight * p.y;
            bright[y].z += weight * p.z, bright[y].w += weight * p.w;
        }
        means[band * area + cell] = sum / 16.0f;
    }
#pragma unroll
    for (int y = 0; y < CELL; ++y) ((float4*)luma)[first + y * columns] = bright[y];
}

extern "C" __global__ void moments(const float* __restrict__ luma, int rows, int columns,
                                   float* planes, float* half) {
    const int cell = thread_number(), row = cell / columns, column = cell % columns;
    const long long area = (long long)rows * columns;
    if (cell >= area) return;

    float p[CELL + 2][CELL + 2];
#pragma unroll
    for (int y = 0; y < CELL + 2; ++y) {
        const float* line = luma + (long long)clamped(CELL * row + y - 1, CELL * rows) * CELL * columns;
        const float4 inner = ((const float4*)line)[column];
        p[y][0] = line[max(CELL * column - 1, 0)];
        p[y][1] = inner.x, p[y][2] = inner.y, p[y][3] = inner.z, p[y][4] = inner.w;
        p[y][5] = line[min(CELL * column + CELL, CELL * columns - 1)];
    }
    float sums[6] = {}, skew = 0, square = 0, mean = 0, high = p[1][1], low = p[1][1];
#pragma unroll
    for (int at = 0; at < CELL * CELL; ++at) {
        const int y = at / CELL + 1, x = at % CELL + 1;
        const float falling = p[y + 1][x + 1] - p[y - 1][x - 1];
        const float rising = p[y - 1][x + 1] - p[y + 1][x - 1];
        const float gx = (3 * (falling + rising) + 10 * (p[y][x + 1] - p[y][x - 1])) / 32;
        const float gy = (3 * (falling - rising) + 10 * (p[y + 1][x] - p[y - 1][x])) / 32;
        const float squared = gx * gx + gy * gy + 1e-4f, over = rsqrtf(squared);
        const float c = (gx * gx - gy * gy) * over, s = 2 * gx * gy * over;
        const float ripple = p[y][x] - (p[y - 1][x] + p[y + 1][x] + p[y][x - 1] + p[y][x + 1]) / 4;
        sums[0] += squared * over, sums[1] += c, sums[2] += s;
        sums[3] += (c * c - s * s) * over, sums[4] += 2 * c * s * over, sums[5] += fabsf(ripple);
        skew += ripple * fabsf(ripple), square += ripple * ripple;
        mean += p[y][x] / 16, high = fmaxf(high, p[y][x]), low = fminf(low, p[y][x]);
    }
#pragma unroll
    for (int plane = 0; plane < 5; ++plane) planes[plane * area + cell] = sums[plane] / 16;
    planes[5 * area + cell] = skew / (square + 16 * NOISE);
    planes[6 * area + cell] = sums[0] / 16 + NOISE;
    planes[7 * area + cell] = sums[5] / 16 + NOISE;
    planes[8 * area + cell] = high - mean + 1;
    planes[9 * area + cell] = mean - low + 1;
#pragma unroll
    for (int y = 0; y < 2; ++y) {
        const float *a = p[2 * y + 1], *b = p[2 * y + 2];
        ((float2*)half)[(2LL * row + y) * columns + column] =
            make_float2((a[1] + a[2] + b[1] + b[2]) / 4, (a[3] + a[4] + b[3] + b[4]) / 4);
    }
}

// `both` gets the planes and then the weights.
extern "C" __global__ void shrink(const float* __restrict__ planes, const float* __restrict__ weights,
                                  int count, int rows, int columns, float* both) {
    const int cell = thread_number(), width = (columns + 1) / 2;
    const long long area = (long long)((rows + 1) / 2) * width;
    if (cell >= area) return;

    int places[16];
    float shares[16], sum = 0;
#pragma unroll
    for (int tap = 0; tap < 16; ++tap) {
        const int y = tap / 4, x = tap % 4;
        places[tap] = clamped(cell / width * 2 + y - 1, rows) * columns +
                      clamped(cell % width * 2 + x - 1, columns);
        shares[tap] = weights[places[tap]] * ((y % 3 ? 3 : 1) * (x % 3 ? 3 : 1) / 64.0f);
        sum += shares[tap];
    }
    both[count * area + cell] = sum;
#pragma unroll 1
    for (int plane = 0; plane < count; ++plane, planes += (long long)rows * columns) {
        float total = 0;
#pragma unroll
        for (int tap = 0; tap < 16; ++tap) total += shares[tap] * planes[places[tap]];
        both[plane * area + cell] = total / fmaxf(sum, 1e-30f);
    }
}

// sums += input * weights. All threads read the same weights, which the cache broadcasts.
template <int UNITS>
__device__ inline void accumulate(float (&sums)[UNITS], float input, const float* weights) {
#pragma unroll
    for (int unit = 0; unit < UNITS; unit += 4) {
        const float4 w = *(const float4*)(weights + unit);
        sums[unit] += input * w.x, sums[unit + 1] += input * w.y;
        sums[unit + 2] += input * w.z, sums[unit + 3] += input * w.w;
    }
}

// The first layer's sums in one cell, from unit `first` on: the coarser levels' enlarged, plus this
// level's own.
__device__ inline void first_layer(float (&sums)[PART], int first, int cell, const float* planes,
                                   int count, int rows, int columns, const float* share,
                                   const float* coarser, int height, int width) {
    share += first, coarser += (long long)first * height * width;
    const int y = cell / columns, x = cell % columns;
    const int near = clamped(y / 2, height) * width;
    const int far = clamped(y / 2 + y % 2 * 2 - 1, height) * width;
    const int own = clamped(x / 2, width), beside = clamped(x / 2 + x % 2 * 2 - 1, width);
#pragma unroll
    for (int unit = 0; unit < PART; ++unit, coarser += height * width)
        sums[unit] = (9 * coarser[near + own] + 3 * (coarser[near + beside] + coarser[far + own]) +
                      coarser[far + beside]) / 16;
    for (int k = 0; k < count; ++k)
        accumulate(sums, planes[(long long)k * rows * columns + cell], share + k * WIDE);
}

extern "C" __global__ void spread(const float* __restrict__ planes, int count, int rows, int columns,
                                  const float* __restrict__ share, const float* __restrict__ coarser,
                                  int height, int width, float* result) {
    const int cell = thread_number();
    const long long area = (long long)rows * columns;
    if (cell >= area) return;
#pragma unroll 1
    for (int first = 0; first < WIDE; first += PART) {
        float sums[PART];
        first_layer(sums, first, cell, planes, count, rows, columns, share, coarser, height, width);
#pragma unroll
        for (int unit = 0; unit < PART; ++unit) result[(first + unit) * area + cell] = sums[unit];
    }
}

// The hidden layers never leave the registers.
extern "C" __global__ void finish(const float* __restrict__ planes, int count, int rows, int columns,
                                  const float* __restrict__ share, const float* __restrict__ coarser,
                                  int height, int width, const float* __restrict__ second,
                                  const float* __restrict__ second_bias,
                                  const float* __restrict__ last, const float* __restrict__ last_bias,
                                  int outputs, float* result) {
    const int cell = thread_number();
    const long long area = (long long)rows * columns;
    if (cell >= area) return;
    float narrow[NARROW] = {};
    accumulate(narrow, 1.0f, second_bias);
#pragma unroll 1
    for (int first = 0; first < WIDE; first += PART) {
        float wide[PART];
        first_layer(wide, first, cell, planes, count, rows, columns, share, coarser, height, width);
#pragma unroll
        for (int k = 0; k < PART; ++k)
            accumulate(narrow, fmaxf(wide[k], 0.0f), second + (first + k) * NARROW);
    }
    for (int output = 0; output < outputs; ++output) {
        float sum = last_bias[output];
#pragma unroll
        for (int k = 0; k < NARROW; ++k) sum += fmaxf(narrow[k], 0.0f) * last[k * outputs + output];
        result[output * area + cell] = sum;
    }
}

// One pass of the edge-avoiding filter.
extern "C" __global__ void smooth(const float* __restrict__ planes, const float* __restrict__ guide,
                                  const float* __restrict__ weights, int guides, int count, int rows,
                                  int columns, int step, float* result) {
    const int cell = thread_number();
    const long long area = (long long)rows * columns;
    if (cell >= area) return;

    int places[9];
    float shares[9], sum = 0;
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
        const int y = cell / columns + (tap / 3 - 1) * step, x = cell % columns + (tap % 3 - 1) * step;
        const bool inside = y >= 0 && y < rows && x >= 0 && x < columns;
        places[tap] = inside ? y * columns + x : cell;
        float gap = 1;
        for (int plane = 0; plane < guides; ++plane) {
            const float difference = guide[plane * area + places[tap]] - guide[plane * area + cell];
            gap += difference * difference;
        }
        shares[tap] = tap == 4 ? 1.0f : inside ? weights[places[tap]] / (gap * gap) : 0.0f;
        sum += shares[tap];
    }
    for (int plane = 0; plane < count; ++plane, planes += area) {
        float total = 0;
#pragma unroll
        for (int tap = 0; tap < 9; ++tap) total += shares[tap] * planes[places[tap]];
        result[plane * area + cell] = total / sum;
    }
}

// A thread to one row of a cell: four pixels, stored as one word.
extern "C" __global__ void decide(const float* __restrict__ scores, int count, int rows, int columns,
                                  unsigned char* planes) {
    const int quad = thread_number(), y = quad / columns, column = quad % columns;
    if (y >= rows * CELL) return;
    const int above = (y + 2) / CELL - 1;
    const int upper = max(above, 0) * columns, lower = min(above + 1, rows - 1) * columns;
    const float part = ((y + 2) % CELL + 0.5f) / CELL;

    float best[CELL] = {-1, -1, -1, -1};
    unsigned label[CELL] = {};
    for (int k = 0; k < count; ++k, scores += rows * columns) {
        float line[3];
#pragma unroll
        for (int at = 0; at < 3; ++at) {
            const int x = clamped(column + at - 1, columns);
            line[at] = scores[upper + x] + part * (scores[lower + x] - scores[upper + x]);
        }
#pragma unroll
        for (int x = 0; x < CELL; ++x) {
            const float score = line[x / 2] + (line[x / 2 + 1] - line[x / 2]) * (((x ^ 2) + 0.5f) / CELL);
            if (score > best[x]) best[x] = score, label[x] = k + 1;
        }
    }
    unsigned labels = 0, percents = 0;
#pragma unroll
    for (int x = 0; x < CELL; ++x)
        labels |= label[x] << 8 * x, percents |= (unsigned)(best[x] * 100 + 0.5f) << 8 * x;
    ((unsigned*)planes)[quad] = labels;
    ((unsigned*)planes)[(long long)rows * CELL * columns + quad] = percents;
}
