// Squared distances from queries to the 8-bit vectors of the cells that they visit, as in
// gpucomp/backends/cells. The visits come sorted by cell, so a block reads a cell's codes once for
// up to VISITS queries. A thread keeps the sums of one vector with all of them.

constexpr int VISITS = 16, VECTORS = 128, DEPTH = 64;

// A visit is numbered query * probes + place. `columns` says where its cell's costs begin in the
// query's row of `costs`. Pairs of the same owner are left as they are.
extern "C" __global__ void __launch_bounds__(VECTORS)
scan_cells(const long long* __restrict__ visits, int count, int probes,
           const long long* __restrict__ cells, const long long* __restrict__ columns,
           const float* __restrict__ queries, const long long* __restrict__ owners, int depth,
           const float* __restrict__ centroids, const long long* __restrict__ starts,
           const signed char* __restrict__ codes, const float* __restrict__ steps,
           const float* __restrict__ biases, const long long* __restrict__ their_owners,
           float* __restrict__ costs, long long width) {
    __shared__ __align__(16) float offsets[VISITS][DEPTH];
    __shared__ __align__(4) signed char tile[VECTORS][DEPTH + 4];  // Rows start in distinct banks.
    __shared__ float lengths[VISITS];
    const int thread = threadIdx.x, last = min(count, (int)(blockIdx.x + 1) * VISITS);

    for (int first = blockIdx.x * VISITS, run; first < last; first += run) {
        const long long cell = cells[visits[first]], start = starts[cell], stop = starts[cell + 1];
        for (run = 1; first + run < last && cells[visits[first + run]] == cell;) ++run;

        for (long long base = start + blockIdx.y * VECTORS; base < stop; base += gridDim.y * VECTORS) {
            float sums[VISITS] = {}, length = 0;
            for (int from = 0; from < depth; from += DEPTH) {
                const int d = thread % DEPTH;
                const bool inside = from + d < depth;
                __syncthreads();
                for (int v = thread / DEPTH; v < VISITS; v += VECTORS / DEPTH)
                    offsets[v][d] = inside && v < run
                        ? queries[visits[first + v] / probes * depth + from + d] - centroids[cell * depth + from + d]
                        : 0;
                for (int v = thread / DEPTH; v < VECTORS; v += VECTORS / DEPTH)
                    tile[v][d] = inside && base + v < stop ? codes[(base + v) * depth + from + d] : 0;
                __syncthreads();

                for (int at = 0; at < DEPTH; at += 4) {
                    const char4 code = *reinterpret_cast<const char4*>(&tile[thread][at]);
#pragma unroll
                    for (int v = 0; v < VISITS; ++v) {
                        const float4 o = *reinterpret_cast<const float4*>(&offsets[v][at]);
                        sums[v] += o.x * code.x + o.y * code.y + o.z * code.z + o.w * code.w;
                    }
                }
                if (thread < VISITS) {
                    for (int at = 0; at < DEPTH; ++at) length += offsets[thread][at] * offsets[thread][at];
                    lengths[thread] = length;
                }
            }
            __syncthreads();

            const long long vector = base + thread;
#pragma unroll
            for (int v = 0; v < VISITS; ++v) {
                if (v >= run || vector >= stop) continue;
                const long long visit = visits[first + v], query = visit / probes;
                if (owners[query] != their_owners[vector])
                    costs[query * width + columns[visit] + vector - start] =
                        lengths[v] + biases[vector] - 2 * steps[vector] * sums[v];
            }
        }
    }
}
