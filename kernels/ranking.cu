// The running top-k. A ranking is k sorted 64-bit keys: a float's order above, its index below.

constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr long long NEVER = 0x7fffffffffffffffLL;

__device__ inline long long key_of(float value, int index) {
    const int bits = __float_as_int(value);
    const int ordered = bits < 0 ? -(bits & 0x7fffffff) : bits;
    return ordered < 0x7f800000 ? ordered * (1LL << 32) + index : NEVER;
}

// A warp to a row. The lanes test 32 columns at once and insert the rare winners together.
extern "C" __global__ void keep_rows(long long* best, const float* __restrict__ tile, int rows,
                                     int columns, int k, int first) {
    const int lane = threadIdx.x % 32;
    const int row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
    if (row >= rows) return;
    long long* ranking = best + (long long)row * k;
    const float* values = tile + (long long)row * columns;

    long long bar = ranking[k - 1];
    for (int start = 0; start < columns; start += 32) {
        const int column = start + lane;
        const long long mine = column < columns ? key_of(values[column], first + column) : NEVER;
        for (unsigned todo = __ballot_sync(WHOLE_WARP, mine < bar); todo; todo &= todo - 1) {
            const long long key = __shfl_sync(WHOLE_WARP, mine, __ffs(todo) - 1);
            if (key >= bar) continue;
            // From the last place up, so that no place is read after it has been written.
            for (int top = k - 1; top >= 0; top -= 32) {
                const int place = top - lane;
                const bool moves = place >= 0 && ranking[place] > key;
                const long long above = moves && place > 0 ? ranking[place - 1] : key;
                const unsigned moving = __ballot_sync(WHOLE_WARP, moves);
                __syncwarp();
                if (moves) ranking[place] = max(above, key);
                __syncwarp();
                if (moving != WHOLE_WARP) break;
            }
            bar = ranking[k - 1];
        }
    }
}

// A thread to a column, so that a warp reads each row of the tile in one piece.
extern "C" __global__ void keep_columns(long long* best, const float* __restrict__ tile, int rows,
                                        int columns, int k, int first) {
    constexpr int IN_FLIGHT = 16;  // Columns are few, so each thread must hide its own latency.
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= columns) return;
    long long* ranking = best + (long long)column * k;

    long long bar = ranking[k - 1];
    for (int start = 0; start < rows; start += IN_FLIGHT) {
        float values[IN_FLIGHT];
#pragma unroll
        for (int r = 0; r < IN_FLIGHT; ++r)
            values[r] = tile[(long long)min(start + r, rows - 1) * columns + column];
#pragma unroll
        for (int r = 0; r < IN_FLIGHT; ++r) {
            const long long key = key_of(values[r], first + start + r);
            if (start + r >= rows || key >= bar) continue;
            int place = k - 1;
            for (; place > 0 && ranking[place - 1] > key; --place) ranking[place] = ranking[place - 1];
            ranking[place] = key;
            bar = ranking[k - 1];
        }
    }
}
