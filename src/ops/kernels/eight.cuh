// The types and helpers that every kernel uses.
//
// A thread works on eight neighbouring values at a time. That is 16 bytes of bf16, the widest load
// that a GPU has. It computes in f32, whatever the values are stored as.

#define DEVICE __device__ __forceinline__

// A loop over the indices of an `Eight`. It is unrolled, so that the values stay in registers.
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 8; i++)

// A loop for a warp that shares a row. `column` is the first of this lane's next eight columns.
#define EACH_EIGHT_OF_ROW(column, width) \
    for (int column = 8 * lane(); column < width; column += 8 * WARP_SIZE)

// The type in which activations and their gradients are stored.
#if BF16
typedef __nv_bfloat16 Element;
#else
typedef float Element;
#endif

// The type of an offset into a matrix, which may pass 2^31.
typedef long long Long;

constexpr int WARP_SIZE = 32;
// The threads in a block, in every kernel but those of `attention.cuh`.
constexpr int THREADS = 256;
constexpr int WARPS = THREADS / WARP_SIZE;

// Eight neighbouring values of a row.
struct Eight {
    float at[8];
};

// Returns the thread's index in its warp.
DEVICE int lane() { return threadIdx.x % WARP_SIZE; }

// Returns the warp's index in its block.
DEVICE int warp() { return threadIdx.x / WARP_SIZE; }

// Returns the thread's index in a grid of one dimension.
DEVICE Long thread_in_grid() { return Long(blockIdx.x) * THREADS + threadIdx.x; }

// Returns whether eight values can be moved in 16-byte words, which must be aligned.
DEVICE bool can_vectorise(const void* address, Long count) {
    return count >= 8 && Long(address) % 16 == 0;
}

// Reads eight values. If `count` is less, it reads only that many, and the rest are zeros.
template <class T> DEVICE Eight load(const T* from, Long count) {
    constexpr unsigned WORDS = 8 * sizeof(T) / sizeof(int4);
    Eight values;
    if (can_vectorise(from, count)) {
        int4 words[WORDS];
#pragma unroll
        for (unsigned word = 0; word < WORDS; word++) {
            words[word] = reinterpret_cast<const int4*>(from)[word];
        }
        T stored[8];
        memcpy(static_cast<void*>(stored), words, sizeof stored);
        EACH(i) {
            values.at[i] = float(stored[i]);
        }
    } else {
        EACH(i) {
            values.at[i] = i < count ? float(from[i]) : 0.0f;
        }
    }
    return values;
}

// Writes eight values, rounded to the nearest `T`. If `count` is less, it writes only that many.
template <class T> DEVICE void store(T* to, Long count, const Eight& values) {
    constexpr unsigned WORDS = 8 * sizeof(T) / sizeof(int4);
    if (can_vectorise(to, count)) {
        T stored[8];
        EACH(i) {
            stored[i] = T(values.at[i]);
        }
        int4 words[WORDS];
        memcpy(words, stored, sizeof stored);
#pragma unroll
        for (unsigned word = 0; word < WORDS; word++) {
            reinterpret_cast<int4*>(to)[word] = words[word];
        }
    } else {
        EACH(i) {
            if (i < count) {
                to[i] = T(values.at[i]);
            }
        }
    }
}
