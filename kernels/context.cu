// Counting the context coder's symbols, as gpucomp/backends/context/symbols.py defines them.
// blockIdx.x is the item. A row of `layout` is its start in `data`, height, width and channels.
// Where each table starts in a row of counts, and the other constants in capitals, are the DEFINES
// of gpucomp/backends/context/signature.py.

constexpr int SMALL = THUMBNAIL / 2;

__device__ inline int luma(int red, int green, int blue) {
    return (77 * red + 150 * green + 29 * blue + 128) >> 8;
}

// A plane gives the grey level at any (y, x): its border repeats outwards.
struct Image {
    const unsigned char* pixels;
    int height, width, channels;

    __device__ int operator()(int y, int x) const {
        const int at = min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1);
        const unsigned char* p = pixels + (long long)at * channels;
        return channels == 1 ? p[0] : luma(p[0], p[1], p[2]);
    }
};

struct Halved {
    Image image;

    __device__ int operator()(int y, int x) const {
        y = 2 * min(max(y, 0), (image.height - 1) / 2);
        x = 2 * min(max(x, 0), (image.width - 1) / 2);
        return (image(y, x) + image(y, x + 1) + image(y + 1, x) + image(y + 1, x + 1) + 2) >> 2;
    }
};

// A sample and its neighbours, clockwise from the west.
struct Ring {
    int own, around[8];

    template <class Plane>
    __device__ Ring(const Plane& p, int y, int x)
        : own(p(y, x)),
          around{p(y, x - 1), p(y - 1, x - 1), p(y - 1, x), p(y - 1, x + 1),
                 p(y, x + 1), p(y + 1, x + 1), p(y + 1, x), p(y + 1, x - 1)} {}

    __device__ int pattern(int tolerance = 0) const {
        int bits = 0;
#pragma unroll
        for (int n = 0; n < 8; ++n) bits |= (around[n] > own + tolerance) << n;
        return bits;
    }
    __device__ int contrast() const {
        int high = 0, low = 255;
#pragma unroll
        for (int n = 0; n < 8; ++n) high = max(high, around[n]), low = min(low, around[n]);
        return (high - low >= 4) + (high - low >= 12) + (high - low >= 36);
    }
    __device__ int error(int n) const {
        const int e = around[n] - own;
        return (e > -8) + (e > -2) + (e >= 2) + (e >= 8);
    }
    __device__ int across() const { return around[4] - around[0]; }
    __device__ int down() const { return around[6] - around[2]; }
};

__device__ inline int slope(int step) {
    const int size = abs(step);
    return (size >= 4) + (size >= 8) + (size >= 16) + (size >= 32) + (size >= 64);
}

__device__ inline int tint(int value) {
    const int size = abs(value), level = (size >= 3) + (size >= 9) + (size >= 20) + (size >= 40);
    return value < 0 ? 4 - level : 4 + level;
}

__device__ inline Image image_of(const unsigned char* data, const long long* layout) {
    const long long* row = layout + 4LL * blockIdx.x;
    return {data + row[0], (int)row[1], (int)row[2], (int)row[3]};
}

__device__ inline void clear(unsigned* tally) {
    for (int i = threadIdx.x; i < IMAGE_WIDTH; i += blockDim.x) tally[i] = 0;
    __syncthreads();
}

__device__ inline void flush(const unsigned* tally, unsigned* counts) {
    __syncthreads();
    for (int i = threadIdx.x; i < IMAGE_WIDTH; i += blockDim.x)
        if (tally[i]) atomicAdd(counts + (long long)blockIdx.x * IMAGE_WIDTH + i, tally[i]);
}

// The tables of the image and of its 2 x 2 means. The blocks along y share the image.
extern "C" __global__ void count_image(const unsigned char* __restrict__ data,
                                       const long long* __restrict__ layout, unsigned* counts,
                                       const unsigned char* __restrict__ arc_length) {
    __shared__ unsigned tally[IMAGE_WIDTH];
    clear(tally);
    const Image image = image_of(data, layout);
    const int first = blockIdx.y * blockDim.x + threadIdx.x, step = gridDim.y * blockDim.x;

    for (int i = first; i < image.height * image.width; i += step)
        atomicAdd(tally + PATTERN + Ring(image, i / image.width, i % image.width).pattern(), 1u);

    const int rows = (image.height + 1) / 2, columns = (image.width + 1) / 2;
    for (int i = first; i < rows * columns; i += step) {
        const Ring ring(Halved{image}, i / columns, i % columns);
        const int errors = ((ring.error(0) * 5 + ring.error(4)) * 5 + ring.error(2)) * 5 + ring.error(6);
        const int shade = (ring.own >> 5) * 4 + ring.contrast();
        atomicAdd(tally + HALF_PATTERN + ring.pattern(), 1u);
        atomicAdd(tally + ERRORS + errors, 1u);
        atomicAdd(tally + SHADING + shade * 10 + arc_length[ring.pattern()], 1u);
    }
    flush(tally, counts);
}

// The rounded mean of one channel over the box of the image that thumbnail pixel (y, x) covers.
__device__ inline int box_mean(const Image& image, long long y, long long x, int channel) {
    const long long top = y * image.height / THUMBNAIL, left = x * image.width / THUMBNAIL;
    const long long bottom = max(top + 1, (y + 1) * image.height / THUMBNAIL);
    const long long right = max(left + 1, (x + 1) * image.width / THUMBNAIL);
    const unsigned area = (bottom - top) * (right - left);
    unsigned total = area / 2;
    for (long long row = top; row < bottom; ++row)
        for (long long column = left; column < right; ++column)
            total += image.pixels[(row * image.width + column) * image.channels + channel];
    return total / area;
}

// The tables of the thumbnail and of its 2 x 2 means, by one block.
extern "C" __global__ void count_thumbnail(const unsigned char* __restrict__ data,
                                           const long long* __restrict__ layout, unsigned* counts,
                                           const unsigned char* __restrict__ arc_number) {
    __shared__ unsigned tally[IMAGE_WIDTH];
    __shared__ unsigned char greys[THUMBNAIL * THUMBNAIL];
    clear(tally);
    const Image image = image_of(data, layout);

    for (int i = threadIdx.x; i < THUMBNAIL * THUMBNAIL; i += blockDim.x) {
        const int y = i / THUMBNAIL, x = i % THUMBNAIL;
        const int red = box_mean(image, y, x, 0);
        const int green = image.channels == 1 ? red : box_mean(image, y, x, 1);
        const int blue = image.channels == 1 ? red : box_mean(image, y, x, 2);
        const int chroma = tint((red - blue) >> 1) * 9 + tint((2 * green - red - blue) >> 1);
        greys[i] = luma(red, green, blue);
        atomicAdd(tally + CHROMA + chroma + (chroma == NEUTRAL ? 0 : (greys[i] >> 6) * 81), 1u);
    }
    __syncthreads();

    const Image thumbnail{greys, THUMBNAIL, THUMBNAIL, 1};
    for (int i = threadIdx.x; i < THUMBNAIL * THUMBNAIL; i += blockDim.x) {
        const int y = i / THUMBNAIL;
        const Ring ring(thumbnail, y, i % THUMBNAIL);
        const int slopes = slope(ring.across()) * 6 + slope(ring.down());
        atomicAdd(tally + SLOPES_BY_GREY + (ring.own >> 5) * 36 + slopes, 1u);
        atomicAdd(tally + SLOPES_BY_ROW + (y >> 3) * 36 + slopes, 1u);
        atomicAdd(tally + GREY_BY_ROW + (y >> 2) * 16 + (ring.own >> 4), 1u);
    }
    for (int i = threadIdx.x; i < SMALL * SMALL; i += blockDim.x) {
        const int y = i / SMALL, x = i % SMALL;
        const Ring ring(Halved{thumbnail}, y, x);
        const int across = ring.across(), down = ring.down(), strength = abs(across) + abs(down);
        const int edge = (strength >= 32) * 8 + (across < 0) * 4 + (down < 0) * 2 + (abs(across) < abs(down));
        const int cell = (y >> 2) * 3 + x * 3 / SMALL;
        atomicAdd(tally + SHAPES + ring.contrast() * 59 + arc_number[ring.pattern(SHAPE_TOLERANCE)], 1u);
        atomicAdd(tally + EDGES_BY_PLACE + cell * 17 + (strength < 8 ? 16 : edge), 1u);
    }
    flush(tally, counts);
}

// The n-gram tables are too wide for shared memory, and spread their counts too widely to need it.
extern "C" __global__ void count_bytes(const unsigned char* __restrict__ data,
                                       const long long* __restrict__ layout, unsigned* counts) {
    const unsigned char* text = data + layout[4LL * blockIdx.x];
    const long long length = layout[4LL * blockIdx.x + 1];
    unsigned* own = counts + (long long)blockIdx.x * BYTE_WIDTH;
    for (long long at = blockIdx.y * blockDim.x + threadIdx.x; at < length; at += gridDim.y * blockDim.x) {
        unsigned run = text[at];
        atomicAdd(own + run, 1u);
        for (int older = 1; older <= 3 && older <= at; ++older) {
            run |= (unsigned)text[at - older] << 8 * older;
            const unsigned hash = run * unsigned(HASH_MULTIPLIER) >> HASH_SHIFT;
            atomicAdd(own + RUNS + (older - 1) * HASHED + hash, 1u);
        }
    }
}
