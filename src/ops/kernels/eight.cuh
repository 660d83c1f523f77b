// The types and helpers that every kernel uses.
//
// A thread works on eight neighbouring values at a time. That is 16 bytes of bf16, the widest load
// that a GPU has. It computes in f32, whatever the values are stored as.

#define DEVICE __device__ __forceinline__

// A loop over the indices of an array. It is unrolled, so that the values stay in registers.
#define EACH_BELOW(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// A loop over the indices of an `Eight`.
#define EACH(i) EACH_BELOW(i, 8)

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

constexpr float LOG2_OF_E = 1.442695041f;

// Returns e to the power of `x`, in two instructions.
DEVICE float exponential(float x) { return approximate_exp2(x * LOG2_OF_E); }

DEVICE void add_to(Eight& sums, const Eight& terms) {
    EACH(i) {
        sums.at[i] += terms.at[i];
    }
}

DEVICE void multiply_by(Eight& values, const Eight& factors) {
    EACH(i) {
        values.at[i] *= factors.at[i];
    }
}

// Eight values as they are stored, in 16-byte words.
//
// A thread waits for a load only when it first uses the result. So a kernel fetches all that it
// needs before it widens any of it, and the loads are in flight together.
template <class T> struct Fetched {
    static constexpr int WORDS = 8 * sizeof(T) / sizeof(int4);
    int4 words[WORDS];
};

// Reads eight values from an address that is a multiple of 16 bytes.
template <class T> DEVICE Fetched<T> fetch_whole(const T* from) {
    Fetched<T> fetched;
#pragma unroll
    for (int word = 0; word < Fetched<T>::WORDS; word++) {
        fetched.words[word] = reinterpret_cast<const int4*>(from)[word];
    }
    return fetched;
}

// Writes eight values to an address that is a multiple of 16 bytes.
template <class T> DEVICE void put_whole(T* to, const Fetched<T>& fetched) {
#pragma unroll
    for (int word = 0; word < Fetched<T>::WORDS; word++) {
        reinterpret_cast<int4*>(to)[word] = fetched.words[word];
    }
}

// Reads eight values. If `count` is less, it reads only that many, and the rest are zeros.
//
// In an aligned row, there are either eight values or none.
template <class T> DEVICE Fetched<T> fetch(const T* from, Long count) {
    Fetched<T> fetched = {};
    if (!ALIGNED) {
        T stored[8];
        EACH(i) {
            stored[i] = i < count ? from[i] : T(0.0f);
        }
        memcpy(fetched.words, stored, sizeof stored);
    } else if (count > 0) {
        fetched = fetch_whole(from);
    }
    return fetched;
}

// Writes eight values. If `count` is less, it writes only that many.
template <class T> DEVICE void put(T* to, Long count, const Fetched<T>& fetched) {
    if (!ALIGNED) {
        T stored[8];
        memcpy(static_cast<void*>(stored), fetched.words, sizeof stored);
        EACH(i) {
            if (i < count) {
                to[i] = stored[i];
            }
        }
    } else if (count > 0) {
        put_whole(to, fetched);
    }
}

DEVICE Eight widen(const Fetched<float>& fetched) {
    Eight values;
    memcpy(values.at, fetched.words, sizeof values);
    return values;
}

// A bf16 is the upper half of an f32. Working on whole words keeps each pair in one register.
DEVICE Eight widen(const Fetched<__nv_bfloat16>& fetched) {
    unsigned pairs[4];
    memcpy(pairs, fetched.words, sizeof pairs);
    Eight values;
    EACH(i) {
        unsigned bits = i % 2 == 0 ? pairs[i / 2] << 16 : pairs[i / 2] & 0xffff0000u;
        memcpy(&values.at[i], &bits, sizeof bits);
    }
    return values;
}

// Rounds eight values to the nearest `T`.
template <class T> DEVICE Fetched<T> narrow(const Eight& values) {
    T stored[8];
    EACH(i) {
        stored[i] = T(values.at[i]);
    }
    Fetched<T> fetched;
    memcpy(fetched.words, stored, sizeof stored);
    return fetched;
}

#if BF16
// One instruction rounds a pair, and it runs at four times the rate of that for a single value.
template <> DEVICE Fetched<Element> narrow<Element>(const Eight& values) {
    unsigned pairs[4];
    EACH_BELOW(pair, 4) {
        pairs[pair] = pair_of(values.at[2 * pair], values.at[2 * pair + 1]);
    }
    Fetched<Element> fetched;
    memcpy(fetched.words, pairs, sizeof pairs);
    return fetched;
}
#endif

// These four do the same as `fetch` and `put`, with values in f32.
template <class T> DEVICE Eight load(const T* from, Long count) {
    return widen(fetch(from, count));
}

template <class T> DEVICE Eight load_whole(const T* from) { return widen(fetch_whole(from)); }

template <class T> DEVICE void store(T* to, Long count, const Eight& values) {
    put(to, count, narrow<T>(values));
}

template <class T> DEVICE void store_whole(T* to, const Eight& values) {
    put_whole(to, narrow<T>(values));
}
