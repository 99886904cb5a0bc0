// Gather, cast, normalise and one-hot, with the host kernels' results bit for bit.
// It comes after draws.cu, and after a definition of UNROLL.

struct Float16 { unsigned short bits; };
struct BFloat16 { unsigned short bits; };

// CuPy compiles with -ftz=true, which would flush float32 subnormals. It leaves assembly alone.
#ifdef __CUDA_ARCH__
INLINE float minus(float a, float b) { float r; asm("sub.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
INLINE float over(float a, float b) { float r; asm("div.rn.f32 %0, %1, %2;" : "=f"(r) : "f"(a), "f"(b)); return r; }
INLINE float to_single(double a) { float r; asm("cvt.rn.f32.f64 %0, %1;" : "=f"(r) : "d"(a)); return r; }
INLINE double to_double(float a) { double r; asm("cvt.f64.f32 %0, %1;" : "=d"(r) : "f"(a)); return r; }
#else
INLINE float minus(float a, float b) { return a - b; }
INLINE float over(float a, float b) { return a / b; }
INLINE float to_single(double a) { return (float)a; }
INLINE double to_double(float a) { return a; }
#endif
INLINE double minus(double a, double b) { return a - b; }
INLINE double over(double a, double b) { return a / b; }

// Each `put` stores its first argument in the type of its second, rounded once to nearest even.
template <class From, class To> INLINE void put(From value, To& out) { out = (To)value; }
INLINE void put(double value, float& out) { out = to_single(value); }
INLINE void put(float value, double& out) { out = to_double(value); }

template <class To> INLINE void put(BFloat16 value, To& out) { put(__uint_as_float((u32)value.bits << 16), out); }

template <class To> INLINE void put(Float16 value, To& out) {
    u32 magnitude = (value.bits & 0x7FFFu) << 13;
    u32 small = __float_as_uint(minus(__uint_as_float(magnitude + (113u << 23)), __uint_as_float(113u << 23)));
    u32 normal = magnitude + (magnitude >= (0x7C00u << 13) ? 224u << 23 : 112u << 23);
    put(__uint_as_float((magnitude < (0x0400u << 13) ? small : normal) | (u32)(value.bits & 0x8000u) << 16), out);
}

INLINE void put(float value, Float16& out) {
    u32 bits = __float_as_uint(value), magnitude = bits & 0x7FFFFFFFu;
    u32 normal = (magnitude + 0xC8000FFFu + (magnitude >> 13 & 1)) >> 13;
    u32 small = __float_as_uint(minus(__uint_as_float(magnitude), -0.5f)) - 0x3F000000u;
    u32 half = magnitude > 0x7F800000u ? 0x7E00u : magnitude < (113u << 23) ? small : normal < 0x7C00u ? normal : 0x7C00u;
    out.bits = (unsigned short)(half | (bits >> 16 & 0x8000u));
}

INLINE void put(float value, BFloat16& out) {
    u32 bits = __float_as_uint(value);
    bool nan = (bits & 0x7FFFFFFFu) > 0x7F800000u;
    out.bits = (unsigned short)((nan ? (bits & 0x80000000u) | 0x7FC00000u : bits + 0x7FFFu + (bits >> 16 & 1)) >> 16);
}

// Rounded to odd, so that the second rounding gives what one direct rounding would.
INLINE float to_odd(double value) {
    float near = to_single(value);
    double back = to_double(near);
    bool beyond = value < 0 ? back < value : back > value;
    return __uint_as_float((__float_as_uint(near) - beyond) | (back != value));
}
INLINE void put(double value, Float16& out) { put(to_odd(value), out); }
INLINE void put(double value, BFloat16& out) { put(to_odd(value), out); }

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT) Pack { T at[COUNT]; };

// One block. With no `ids`, the source holds just the block's rows, in order.
struct Block {
    const i64* ids;
    i64 rows;
    const Shift* shifts;
    INLINE i64 first() const { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
    INLINE i64 stride() const { return (i64)gridDim.x * blockDim.x; }
    INLINE i64 source_row(i64 row) const { return ids ? ids[row] : row; }
};

// Places within a row are counted in 32 bits where those do, since a GPU is several times slower at 64.
template <bool FITS> struct Counter { typedef u32 type; };
template <> struct Counter<false> { typedef i64 type; };

// PACK adjacent elements of the output, from a source row that is a matrix of LINES lines if it is to be transposed,
// and pictures of HEIGHT by LENGTH if they are to be shifted.
template <class In, class Index, Index WIDTH, Index LINES, int PACK, Index HEIGHT, Index LENGTH>
INLINE Pack<In, PACK> load(const In* row, Index start, const Shift* drawn) {
    if constexpr (LINES == 1 && HEIGHT == 0) return *(const Pack<In, PACK>*)(row + start);
    Pack<In, PACK> stored;
    Shift shift = HEIGHT > 0 ? *drawn : Shift();
    for (int k = 0; k < PACK; ++k) {
        Index at = LINES > 1 ? (start + k) % LINES * (WIDTH / LINES) + (start + k) / LINES : start + k;
        if constexpr (HEIGHT > 0) {
            constexpr bool ONE_LINE = LINES == 1 && LENGTH % PACK == 0;
            Index line = (ONE_LINE ? start : at) / LENGTH, column = ONE_LINE ? start % LENGTH + k : at % LENGTH;
            u32 x = shift.x + (int)column * shift.step, y = shift.y + (int)(line % HEIGHT);
            stored.at[k] = x < LENGTH && y < HEIGHT ? row[(line - line % HEIGHT + y) * LENGTH + x] : In();
        } else {
            stored.at[k] = row[at];
        }
    }
    return stored;
}

// A thread writes PACK adjacent elements at once. MEANS is 0 for a plain cast, 1, or WIDTH.
template <class In, class Out, class Work, i64 WIDTH, i64 LINES, int PACK, i64 MEANS, i64 HEIGHT, i64 LENGTH, int CHAIN>
INLINE void convert(Block block, const void* source, void* out, const void* constants) {
    typedef typename Counter<(WIDTH < (1LL << 31))>::type Index;
    constexpr int EACH = MEANS > 1 ? PACK : 1;
    const i64 tasks = block.rows * (WIDTH / PACK);
    for (i64 first = block.first(); first < tasks; first += UNROLL * block.stride()) {
        // All loads come first, since only several in flight hide the memory's latency.
        Pack<In, PACK> stored[UNROLL];
        Index starts[UNROLL];
#pragma unroll
        for (int turn = 0; turn < UNROLL; ++turn) {
            u64 i = first + turn * block.stride() < tasks ? first + turn * block.stride() : first;
            i64 row = i / (WIDTH / PACK);
            starts[turn] = ((Index)i - (Index)row * (Index)(WIDTH / PACK)) * PACK;
            const Shift* shift = HEIGHT > 0 ? block.shifts + CHAIN * block.rows + row : nullptr;
            const In* from = (const In*)source + block.source_row(row) * WIDTH;
            stored[turn] = load<In, Index, WIDTH, LINES, PACK, HEIGHT, LENGTH>(from, starts[turn], shift);
        }
#pragma unroll
        for (int turn = 0; turn < UNROLL; ++turn) {
            if (first + turn * block.stride() >= tasks) break;
            Pack<Work, EACH> means, scales;
            if constexpr (MEANS > 0) {
                const Work* values = (const Work*)constants + (MEANS > 1 ? starts[turn] : 0);
                means = *(const Pack<Work, EACH>*)values, scales = *(const Pack<Work, EACH>*)(values + MEANS);
            }
            Pack<Out, PACK> served;
            for (int k = 0; k < PACK; ++k) {
                Work value;
                put(stored[turn].at[k], value);
                if constexpr (MEANS > 0) value = over(minus(value, means.at[k % EACH]), scales.at[k % EACH]);
                put(value, served.at[k]);
            }
            ((Pack<Out, PACK>*)out)[first + turn * block.stride()] = served;
        }
    }
}

// The host has checked the labels. The constants are the values for off and on.
template <class In, class Out, i64 WIDTH, i64 CLASSES>
INLINE void one_hot(Block block, const void* source, void* out, const void* constants) {
    for (i64 i = block.first(); i < block.rows * WIDTH * CLASSES; i += block.stride()) {
        double label;
        put(((const In*)source)[block.source_row(i / (WIDTH * CLASSES)) * WIDTH + i / CLASSES % WIDTH], label);
        put(((const double*)constants)[label == (double)(i % CLASSES)], ((Out*)out)[i]);
    }
}
