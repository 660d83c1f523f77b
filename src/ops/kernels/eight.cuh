// A thread works on eight neighbouring values at a time, in f32, whatever they are stored as.
#define DEVICE __device__ __forceinline__
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 8; i++)
// For a warp that shares a row.
#define EACH_EIGHT_OF_ROW(column, width) for (int column = 8 * lane(); column < width; column += 8 * 32)

#if BF16
typedef __nv_bfloat16 Element;
#else
typedef float Element;
#endif

// Offsets into a matrix, which may pass 2^31.
typedef long long Long;

constexpr int THREADS = 256, WARPS = THREADS / 32;

struct Eight {
    float at[8];
};

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int warp() { return threadIdx.x / 32; }
DEVICE Long thread_in_grid() { return Long(blockIdx.x) * THREADS + threadIdx.x; }

DEVICE bool is_whole(const void* address, Long count) { return count >= 8 && Long(address) % 16 == 0; }

// Reads at most `count` values, and gives zeros for the rest. Odd widths take the slow branch.
template <class T> DEVICE Eight load(const T* from, Long count) {
    Eight values;
    if (is_whole(from, count)) {
        int4 words[sizeof(T) / 2];
        T stored[8];
#pragma unroll
        for (unsigned word = 0; word < sizeof(T) / 2; word++) words[word] = reinterpret_cast<const int4*>(from)[word];
        memcpy(static_cast<void*>(stored), words, sizeof stored);
        EACH(i) values.at[i] = float(stored[i]);
    } else {
        EACH(i) values.at[i] = i < count ? float(from[i]) : 0.0f;
    }
    return values;
}

// Writes at most `count` values, rounded to nearest.
template <class T> DEVICE void store(T* to, Long count, const Eight& values) {
    if (is_whole(to, count)) {
        int4 words[sizeof(T) / 2];
        T stored[8];
        EACH(i) stored[i] = T(values.at[i]);
        memcpy(words, stored, sizeof stored);
#pragma unroll
        for (unsigned word = 0; word < sizeof(T) / 2; word++) reinterpret_cast<int4*>(to)[word] = words[word];
    } else {
        EACH(i) if (i < count) to[i] = T(values.at[i]);
    }
}
