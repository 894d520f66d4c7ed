// Cross-coding costs from signatures, as in gpucomp/backends/coding. A warp works on one row.

constexpr float GAIN = 256.0f, FULL_SCALE = 65535.0f;
constexpr int EXTRA = 4;

__device__ inline float share_of(unsigned short root) {
    const float value = root * (1 / FULL_SCALE);
    return value * value;
}

__device__ inline float warp_sum(float value) {
    for (int flip = 16; flip; flip /= 2) value += __shfl_xor_sync(0xffffffffu, value, flip);
    return value;
}

extern "C" __global__ void operand(int rows, int width, float smoothing,
                                   const float* __restrict__ weights,
                                   const unsigned short* __restrict__ signatures, int left,
                                   float* __restrict__ out) {
    const int lane = threadIdx.x % 32;
    const long long row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows) return;
    out += row * (2 * width + EXTRA);

    const float sign = left ? -1.0f : 1.0f;
    float own = 0;
    for (int i = lane; i < width; i += 32) {
        const float share = share_of(signatures[row * width + i]);
        const float weighted = sign * GAIN * weights[i] * share;
        const float bits = sign / GAIN * log2f((share + smoothing) * GAIN);
        out[i] = left ? weighted : bits;
        out[width + i] = left ? bits : weighted;
        own += weighted * bits;
    }
    own = warp_sum(own);
    // The top 11 bits survive half precision; the next column carries the rest.
    const float coarse = __int_as_float(__float_as_int(own) & ~0x1fff);
    if (lane < EXTRA)
        out[2 * width + lane] = (lane < 2) != (left != 0) ? 1.0f : lane % 2 ? own - coarse : coarse;
}

// Row r of `right` against row r / each of `left`.
extern "C" __global__ void paired(int rows, int width, float smoothing,
                                  const float* __restrict__ weights,
                                  const unsigned short* __restrict__ left,
                                  const unsigned short* __restrict__ right, int each,
                                  float* __restrict__ out) {
    const int lane = threadIdx.x % 32;
    const long long row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows) return;

    float total = 0;
    for (int i = lane; i < width; i += 32) {
        const unsigned short a = left[row / each * width + i], b = right[row * width + i];
        // Equal roots are passed over: a fused multiply-add would leave them a rounding error apart.
        if (a == b) continue;
        const float f = share_of(a), g = share_of(b);
        total += weights[i] * (f - g) * log2f((f + smoothing) / (g + smoothing));
    }
    total = warp_sum(total);
    if (lane == 0) out[row] = total;
}
