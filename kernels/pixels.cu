// Resizing, blurring and warping as OpenCV does, for gpucomp/backends/pixels. A column of blocks
// makes one plane from another. Its row of `tables` has the start, height and width of both.

struct Plane {
    long long start;
    int height, width;
};

__device__ inline Plane plane_of(const long long* tables, int which) {
    const long long* row = tables + 6 * blockIdx.x + 3 * which;
    return {row[0], (int)row[1], (int)row[2]};
}

#define EACH(at, count) \
    for (int at = blockIdx.y * blockDim.x + threadIdx.x; at < (count); at += gridDim.y * blockDim.x)

__device__ inline int clamped(int at, int length) { return min(max(at, 0), length - 1); }

// Beyond an end lies the mirror image, without the end itself again.
__device__ inline int reflected(int at, int length) {
    if (at >= 0 && at < length) return at;
    const int period = max(1, 2 * length - 2), within = abs(at) % period;
    return within < length ? within : period - within;
}

enum Filter { CUBIC, AREA, TWO_TAPS };

// Along one axis, the source pixels that make an output pixel: `count` of them, from `first` on.
struct Taps {
    Filter filter;
    int first, count;
    float offset, scale;

    __device__ Taps(Filter filter, int at, int from, int to) : filter(filter), scale(float(from) / to) {
        // Whole numbers keep the place exact, however long the picture.
        const long long place = filter == CUBIC ? (2LL * at + 1) * from + to : 2LL * at * from;
        first = place / (2 * to) - (filter == CUBIC ? 2 : 0);
        offset = float(place % (2 * to)) / (2 * to);
        count = filter == CUBIC ? 4 : filter == AREA ? int(ceilf(offset + scale)) : 2;
    }

    __device__ float weight(int tap) const {
        if (filter == AREA) return (fminf(tap + 1, offset + scale) - fmaxf(tap, offset)) / scale;
        if (filter == TWO_TAPS) {
            const float beyond = fmaxf(0, 1 - (1 - offset) / scale);
            return tap ? beyond : 1 - beyond;
        }
        const float d = fabsf(tap - 1 - offset), a = -0.75f;  // Keys's kernel.
        return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * a - 4 * a;
    }
};

// Shrinking averages over areas, unless one side grows. Enlarging is bicubic.
template <class T>
__device__ float resampled(const T* source, Plane from, Plane to, int at, bool cubic) {
    const bool shrinks = (long long)to.height * to.width < (long long)from.height * from.width;
    const bool both = to.height <= from.height && to.width <= from.width;
    const Filter filter = cubic || !shrinks ? CUBIC : both ? AREA : TWO_TAPS;
    const Taps down(filter, at / to.width, from.height, to.height);
    const Taps across(filter, at % to.width, from.width, to.width);
    float sum = 0;
    for (int i = 0; i < down.count; ++i) {
        const T* row = source + from.start + (long long)clamped(down.first + i, from.height) * from.width;
        float part = 0;
        for (int j = 0; j < across.count; ++j)
            part += across.weight(j) * row[clamped(across.first + j, from.width)];
        sum += down.weight(i) * part;
    }
    return sum;
}

extern "C" __global__ void resize_bytes(const long long* tables, const unsigned char* __restrict__ source,
                                        unsigned char* out, int cubic) {
    const Plane from = plane_of(tables, 0), to = plane_of(tables, 1);
    EACH(at, to.height * to.width)
        out[to.start + at] = clamped(__float2int_rn(resampled(source, from, to, at, cubic)), 256);
}

extern "C" __global__ void resize_floats(const long long* tables, const float* __restrict__ source,
                                         float* out) {
    const Plane from = plane_of(tables, 0), to = plane_of(tables, 1);
    EACH(at, to.height * to.width) out[to.start + at] = resampled(source, from, to, at, false);
}

// At every `step`th place along the axis: 0 for down, and 1 for across.
extern "C" __global__ void blur_axis(const long long* tables, const float* __restrict__ source, float* out,
                                     const float* __restrict__ taps, int radius, int axis, int step) {
    const Plane from = plane_of(tables, 0), to = plane_of(tables, 1);
    const int length = axis ? from.width : from.height, stride = axis ? 1 : from.width;
    EACH(at, to.height * to.width) {
        const int y = at / to.width, x = at % to.width, middle = (axis ? x : y) * step;
        const float* line = source + from.start + (axis ? y * from.width : x);
        float sum = 0;
        for (int k = -radius; k <= radius; ++k)
            sum += taps[k + radius] * line[reflected(middle + k, length) * stride];
        out[to.start + at] = sum;
    }
}

// Bilinear, with the edges repeated, and rounded to whole grey levels.
extern "C" __global__ void warp(const long long* tables, const unsigned char* __restrict__ source,
                                float* out, const float* __restrict__ transforms) {
    const Plane from = plane_of(tables, 0), to = plane_of(tables, 1);
    const float* t = transforms + 9 * blockIdx.x;
    EACH(at, to.height * to.width) {
        const float x = at % to.width, y = at / to.width, depth = t[6] * x + t[7] * y + t[8];
        const float u = fminf(fmaxf((t[0] * x + t[1] * y + t[2]) / depth, 0), from.width - 1);
        const float v = fminf(fmaxf((t[3] * x + t[4] * y + t[5]) / depth, 0), from.height - 1);
        const int left = u, top = v, right = min(left + 1, from.width - 1);
        const unsigned char* upper = source + from.start + (long long)top * from.width;
        const unsigned char* lower = upper + (top + 1 < from.height ? from.width : 0);
        const float above = upper[left] + (u - left) * (upper[right] - upper[left]);
        const float below = lower[left] + (u - left) * (lower[right] - lower[left]);
        out[to.start + at] = rintf(above + (v - top) * (below - above));
    }
}

// A thread to a cell. The output has a row for each of the means in `CellMoments`.
extern "C" __global__ void cell_moments(const long long* tables, const float* __restrict__ theirs, float* out,
                                        const long long* our_starts, const float* __restrict__ ours,
                                        int side) {
    constexpr int MOMENTS = 10;
    const Plane window = plane_of(tables, 0), to = plane_of(tables, 1);
    const int width = window.width, columns = width / side;
    EACH(cell, to.width) {
        float sums[MOMENTS] = {};
        for (int at = 0; at < side * side; ++at) {
            const int y = cell / columns * side + at / side, x = cell % columns * side + at % side;
            const float* p = theirs + window.start + y * width + x;
            const float a = ours[our_starts[blockIdx.x] + y * width + x], b = *p;
            const float dx = x > 0 && x + 1 < width ? 0.5f * (p[1] - p[-1]) : 0;
            const float dy = y > 0 && y + 1 < window.height ? 0.5f * (p[width] - p[-width]) : 0;
            const float terms[MOMENTS] = {a * a,   b * b,  a * b,  dx * dx, dx * dy,
                                          dy * dy, dx * a, dy * a, dx * b,  dy * b};
#pragma unroll
            for (int m = 0; m < MOMENTS; ++m) sums[m] += terms[m];
        }
#pragma unroll
        for (int m = 0; m < MOMENTS; ++m) out[to.start + m * to.width + cell] = sums[m] / (side * side);
    }
}
