// bf16, and the warp-wide 16 × 16 × 16 products of `mma.h`, with their rules for addresses and strides.
#pragma once

#include <type_traits>

#include "threads.h"

struct __nv_bfloat16 {
    unsigned short bits;

    __nv_bfloat16() = default;

    explicit __nv_bfloat16(float value) {
        unsigned word;
        memcpy(&word, &value, 4);
        bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
    }

    explicit operator float() const {
        unsigned word = unsigned(bits) << 16;
        float value;
        memcpy(&value, &word, 4);
        return value;
    }
};

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

// A lane has eight sums of one row, and of each operand what those need.
template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
    static_assert(M == 16 && N == 16 && K == 16);
    float values[std::is_same_v<Use, matrix_b> ? 128 : 16];
};

static unsigned own_row() { return threadIdx.x % 32 / 2; }
static unsigned own_column() { return threadIdx.x % 2 * 8; }

template <class T> void check_tile(const T* address, unsigned stride) {
    require(size_t(address) % 32 == 0, "a tile's address is no multiple of 32 bytes");
    require(stride % 8 == 0, "a tile's stride is no multiple of eight values");
    require(exchange(address, 0) == address, "the lanes of a warp name different tiles");
}

using Sums = fragment<accumulator, 16, 16, 16, float>;

static void fill_fragment(Sums& sums, float value) { std::fill_n(sums.values, 8, value); }

template <class Use, class Layout>
void load_matrix_sync(fragment<Use, 16, 16, 16, __nv_bfloat16, Layout>& tile, const __nv_bfloat16* from,
                      unsigned stride) {
    check_tile(from, stride);
    auto at = [&](unsigned row, unsigned column) {
        return float(from[std::is_same_v<Layout, row_major> ? row * stride + column : column * stride + row]);
    };
    for (unsigned step = 0; step < 16; step++) {
        if constexpr (std::is_same_v<Use, matrix_a>) {
            tile.values[step] = at(own_row(), step);
        } else {
            for (unsigned i = 0; i < 8; i++) tile.values[8 * step + i] = at(step, own_column() + i);
        }
    }
}

template <class A, class B> void mma_sync(Sums& result, const A& left, const B& right, const Sums& earlier) {
    result = earlier;
    for (unsigned step = 0; step < 16; step++) {
        for (unsigned i = 0; i < 8; i++) result.values[i] += left.values[step] * right.values[8 * step + i];
    }
}

static void store_matrix_sync(float* to, const Sums& sums, unsigned stride, layout_t) {
    check_tile(to, stride);
    std::copy_n(sums.values, 8, to + own_row() * stride + own_column());
}
}  // namespace nvcuda::wmma
