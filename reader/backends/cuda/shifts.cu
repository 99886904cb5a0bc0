// Draws where each picture is cropped and whether it is mirrored, as docs/stored-formats.md specifies.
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
