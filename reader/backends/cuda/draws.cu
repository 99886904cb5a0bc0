// The shuffle, and where each picture is cropped and whether it is mirrored, as docs/stored-formats.md specifies.
// It includes no header, so that bare NVRTC compiles it, and a C++ compiler can for the tests.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned int u32;

#define INLINE __device__ __forceinline__

// The source column and line of a picture's first pixel, and the step along a line.
struct alignas(16) Shift { int x, y, step; };

INLINE u64 absorb(u64 key, u64 value) {
    u64 mixed = key + (value + 1) * 0x9E3779B97F4A7C15ULL;
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9ULL;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EBULL;
    return mixed ^ mixed >> 31;
}

INLINE u32 scramble(u32 half, u32 key) {
    u32 mixed = (half ^ key) * 0x9E3779B1u;
    return (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
}

INLINE i64 shuffled(u64 seed, i64 position, i64 samples) {
    int bits = 1;
    while (1LL << 2 * bits < samples) ++bits;
    u32 mask = (1u << bits) - 1, height = (u32)((samples - 1) >> bits) + 1;
    u64 key = absorb(absorb(absorb(absorb(0, seed), 1), position / samples), 0);
    i64 id = position % samples;
    do {
        u32 low = id & mask, high = id >> bits;
        for (int pair = 0; pair < 4; ++pair) {
            u64 pair_key = absorb(key, pair);
            u32 mixed = scramble(high, pair_key);
            low = (low + (mixed ^ mixed >> 16)) & mask;
            high += (u64)scramble(low, pair_key >> 32) * height >> 32;
            if (high >= height) high -= height;
        }
        id = (i64)high << bits | low;
    } while (id >= samples);
    return id;
}

// One run of minibatches, from row `first` of the block. Each has `size` positions, and this rank `share` of them.
extern "C" __global__ void shuffle_run(i64* ids, i64* positions, i64 first, i64 rows, i64 start, i64 size, i64 share,
                                       i64 samples, u64 seed) {
    for (i64 row = (i64)blockIdx.x * blockDim.x + threadIdx.x; row < rows; row += (i64)gridDim.x * blockDim.x) {
        i64 position = positions[first + row] = start + row / share * size + row % share;
        ids[first + row] = shuffled(seed, position, samples);
    }
}

INLINE double uniform(u64 key, int index) { return (double)(absorb(key, index) >> 11) * 0x1p-53; }

INLINE int within(int room, double draw) { return room < 0 ? -(int)(draw * (1 - room)) : (int)(draw * (room + 1)); }

// Applies one `ShiftRule`.
INLINE void move(Shift& shift, u64 seed, i64 position, int chain_index, int width, int x, int y, int room_x, int room_y,
                 double mirror) {
    u64 key = absorb(absorb(absorb(absorb(0, seed), 3), chain_index), absorb(0, position));
    shift.x += shift.step * (x + within(room_x, uniform(key, 0)));
    shift.y += y + within(room_y, uniform(key, 1));
    if (uniform(key, 0) < mirror) {
        shift.x += shift.step * (width - 1);
        shift.step = -shift.step;
    }
}
