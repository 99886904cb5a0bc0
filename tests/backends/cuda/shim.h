// Lets a C++ compiler build the CUDA kernels, and runs a launch's threads one after another.
#include <cstring>
#include <utility>

#define __device__
#define __global__
#define __forceinline__ inline

static struct { unsigned x; } blockIdx, blockDim, threadIdx, gridDim;

inline float __uint_as_float(unsigned bits) { float value; std::memcpy(&value, &bits, 4); return value; }
inline unsigned __float_as_uint(float value) { unsigned bits; std::memcpy(&bits, &value, 4); return bits; }

template <class... Parameters, std::size_t... I>
void call(void (*kernel)(Parameters...), const long long* words, std::index_sequence<I...>) {
    kernel((Parameters)words[I]...);
}

template <class... Parameters>
void run_grid(void (*kernel)(Parameters...), unsigned groups, unsigned threads, const long long* words, bool first_only) {
    gridDim.x = groups, blockDim.x = threads;
    if (first_only) groups = threads = 1;
    for (blockIdx.x = 0; blockIdx.x < groups; ++blockIdx.x)
        for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
            call(kernel, words, std::index_sequence_for<Parameters...>());
}
