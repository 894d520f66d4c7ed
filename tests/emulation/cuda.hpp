// Enough of CUDA C++ to run a kernel on the CPU, with a fibre for each thread of a block.
// A fibre runs until it reaches a barrier, so a missing barrier reads stale data in one of the
// two thread orders.
#include <ucontext.h>

#include <cmath>
#include <csetjmp>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#define __global__
#define __device__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;

#define VECTORS(name, T)                                                         \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                           \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };                     \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                   \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(ushort, unsigned short) VECTORS(uchar, unsigned char) VECTORS(char, signed char)
#undef VECTORS

namespace emulation {

constexpr size_t STACK = 64 << 10;
struct Barrier { int live, arrived, round; };
struct Context { ucontext_t entry; jmp_buf resume; bool started; };
struct Fibre { Context context; dim3 index; bool done; char* stack; };

static Fibre fibres[1024];
static Context scheduler;
static std::function<void()> body;
static Barrier block, warps[32];
static unsigned long long slots[1024];
static int me, steps;
static const char* fault;

// swapcontext makes a system call each time, so it only starts a fibre. AddressSanitizer cannot
// follow a jump between stacks, and gets the slow way.
__attribute__((noinline)) inline void pass(Context& from, Context& to) {
#ifndef __SANITIZE_ADDRESS__
    from.started = true;
    if (_setjmp(from.resume)) return;
    if (to.started) _longjmp(to.resume, 1);
#endif
    swapcontext(&from.entry, &to.entry);
}

inline void settle(Barrier& b) {
    if (b.arrived == b.live) b.arrived = 0, ++b.round;
    ++steps;
}

inline void wait(Barrier& b) {
    const int round = b.round;
    ++b.arrived, settle(b);
    do pass(fibres[me].context, scheduler); while (b.round == round);
    ++steps;
}

// A fibre serves the same thread of one block after another.
inline void enter() {
    for (;;) {
        body();
        fibres[me].done = true;
        --block.live, settle(block);
        --warps[me / 32].live, settle(warps[me / 32]);
        pass(fibres[me].context, scheduler);
    }
}

inline void start(Fibre& f) {
    if (!f.stack) f.stack = new char[STACK];
    f.context.started = false;
    getcontext(&f.context.entry);
    f.context.entry.uc_stack = {f.stack, 0, STACK};
    makecontext(&f.context.entry, enter, 0);
}

// Every lane posts a value, then reads the whole warp's.
template <class T, class Read> auto exchange(unsigned mask, T value, Read read) {
    if (mask != 0xffffffffu || warps[me / 32].live != 32) fault = "a warp operation lacks lanes";
    std::memcpy(&slots[me], &value, sizeof value);
    wait(warps[me / 32]);
    auto result = read([](int lane) {
        T other;
        std::memcpy(&other, &slots[me / 32 * 32 + lane], sizeof other);
        return other;
    });
    wait(warps[me / 32]);
    return result;
}

inline void run_block(int count, bool reverse) {
    block = {count, 0, 0};
    for (int t = 0; t < count; ++t) {
        if (t % 32 == 0) warps[t / 32] = {std::min(32, count - t), 0, 0};
        Fibre& f = fibres[t];
        f.index = {t % blockDim.x, t / blockDim.x % blockDim.y, t / blockDim.x / blockDim.y};
        if (!f.done) start(f);  // It is new, or a fault left it at a barrier.
        f.done = false;
    }
    while (block.live && !fault) {
        steps = 0;
        for (int t = 0; t < count; ++t) {
            me = reverse ? count - 1 - t : t;
            threadIdx = fibres[me].index;
            if (!fibres[me].done) pass(scheduler, fibres[me].context);
        }
        if (!steps) fault = "threads wait at different barriers";
    }
}

// A parameter's NumPy type code, after '*' for a pointer; '*' alone takes any array.
template <class T> std::string code() {
    using Bare = std::remove_cv_t<std::remove_pointer_t<T>>;
    const std::string star = std::is_pointer_v<T> ? "*" : "";
    if constexpr (!std::is_arithmetic_v<Bare>) return star;
    else return star + (std::is_same_v<Bare, bool> ? "b" : std::is_floating_point_v<Bare> ? "f"
                        : std::is_signed_v<Bare> ? "i" : "u") + std::to_string(sizeof(Bare));
}

template <class... A> const char* signature(void (*)(A...)) {
    static std::string text;
    return (text = ((code<A>() + " ") + ...)).c_str();
}

template <class... A, size_t... I>
void call(void (*kernel)(A...), void** args, std::index_sequence<I...>) {
    kernel(*static_cast<A*>(args[I])...);
}

template <class... A>
const char* launch(void (*kernel)(A...), const dim3* shape, void** args, bool reverse) {
    gridDim = shape[0], blockDim = shape[1], fault = nullptr;
    body = [=] { call(kernel, args, std::index_sequence_for<A...>{}); };
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    for (unsigned n = 0; n < blocks && !fault; ++n) {
        const unsigned b = reverse ? blocks - 1 - n : n;
        blockIdx = {b % gridDim.x, b / gridDim.x % gridDim.y, b / gridDim.x / gridDim.y};
        run_block(blockDim.x * blockDim.y * blockDim.z, reverse);
    }
    return fault;
}

template <class To, class From> To reinterpret(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace emulation

#define EXPORT(kernel)                                                                    \
    extern "C" const char* signature_##kernel() { return emulation::signature(kernel); }  \
    extern "C" const char* launch_##kernel(const dim3* shape, void** args, int reverse) { \
        return emulation::launch(kernel, shape, args, reverse);                           \
    }

inline void __syncthreads() { emulation::wait(emulation::block); }
inline void __syncwarp(unsigned = ~0u) { emulation::wait(emulation::warps[emulation::me / 32]); }
template <class T> T __shfl_sync(unsigned mask, T value, int lane) {
    return emulation::exchange(mask, value, [=](auto at) { return at(lane & 31); });
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int flip) {
    return __shfl_sync(mask, value, emulation::me ^ flip);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int by) {
    return __shfl_sync(mask, value, emulation::me + (emulation::me % 32 + by < 32 ? by : 0));
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int by) {
    return __shfl_sync(mask, value, emulation::me - (emulation::me % 32 >= by ? by : 0));
}
inline unsigned __ballot_sync(unsigned mask, bool vote) {
    return emulation::exchange(mask, vote, [](auto at) {
        unsigned votes = 0;
        for (int lane = 0; lane < 32; ++lane) votes |= unsigned(at(lane)) << lane;
        return votes;
    });
}
inline bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }

template <class A, class B> std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
template <class A, class B> std::common_type_t<A, B> max(A a, B b) { return a < b ? b : a; }
template <class T, class V> T atomicAdd(T* at, V value) { return std::exchange(*at, *at + value); }
template <class T, class V> T atomicOr(T* at, V value) { return std::exchange(*at, *at | value); }
template <class T> T atomicMin(T* at, T value) { return std::exchange(*at, min(*at, value)); }
template <class T> T atomicMax(T* at, T value) { return std::exchange(*at, max(*at, value)); }
template <class T> T __ldg(const T* at) { return *at; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __float_as_int(float x) { return emulation::reinterpret<int>(x); }
inline unsigned __float_as_uint(float x) { return emulation::reinterpret<unsigned>(x); }
inline float __int_as_float(int x) { return emulation::reinterpret<float>(x); }
inline float __uint_as_float(unsigned x) { return emulation::reinterpret<float>(x); }
inline int __dp4a(int a, int b, int sum) {
    for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(a >> bit) * (signed char)(b >> bit);
    return sum;
}
inline int __float2int_rn(float x) { return lrintf(x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline float __fdividef(float x, float y) { return x / y; }
using std::abs;
