// The warp-wide 16 × 16 × 16 matmuls of `mma.h`, with their rules for addresses and strides.
//
// CUDA leaves open which lane holds which value. Here a lane holds eight neighbouring sums of one
// row, and all that it needs of the operands to compute them.
#pragma once

#include <algorithm>
#include <type_traits>

#include "bf16.h"
#include "rules.h"
#include "threads.h"

namespace nvcuda::wmma {
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major };

constexpr unsigned SIDE = 16;
constexpr unsigned SUMS_PER_LANE = 8;

template <class Role, int M, int N, int K, class T, class Layout = void> struct fragment {
    static_assert(M == SIDE && N == SIDE && K == SIDE);
    // Of the right operand a lane holds its eight columns, and of the left one its row.
    float values[std::is_same_v<Role, matrix_b> ? SIDE * SUMS_PER_LANE : SIDE];
};

using Sums = fragment<accumulator, SIDE, SIDE, SIDE, float>;

// Return the row of this lane's sums, and the first of their columns.
static unsigned own_row() { return threadIdx.x % WARP_LANES / 2; }
static unsigned own_column() { return threadIdx.x % 2 * SUMS_PER_LANE; }

// Checks the rules for a tile that is loaded or stored. The whole warp must call it.
template <class T> void check_tile(const T* address, unsigned stride) {
    require(size_t(address) % 32 == 0, "a tile's address is no multiple of 32 bytes");
    require(stride % 8 == 0, "a tile's stride is no multiple of eight values");
    const T* first_lanes_address = exchange(address, 0);
    require(address == first_lanes_address, "the lanes of a warp name different tiles");
}

template <class Layout>
float value_at(const __nv_bfloat16* tile, unsigned stride, unsigned row, unsigned column) {
    bool is_row_major = std::is_same_v<Layout, row_major>;
    return float(tile[is_row_major ? row * stride + column : column * stride + row]);
}

static void fill_fragment(Sums& sums, float value) {
    std::fill_n(sums.values, SUMS_PER_LANE, value);
}

template <class Role, class Layout>
void load_matrix_sync(fragment<Role, SIDE, SIDE, SIDE, __nv_bfloat16, Layout>& operand,
                      const __nv_bfloat16* tile, unsigned stride) {
    check_tile(tile, stride);
    for (unsigned depth = 0; depth < SIDE; depth++) {
        if constexpr (std::is_same_v<Role, matrix_a>) {
            operand.values[depth] = value_at<Layout>(tile, stride, own_row(), depth);
        } else {
            for (unsigned i = 0; i < SUMS_PER_LANE; i++) {
                float value = value_at<Layout>(tile, stride, depth, own_column() + i);
                operand.values[SUMS_PER_LANE * depth + i] = value;
            }
        }
    }
}

// Computes `result = left · right + addend`.
template <class Left, class Right>
void mma_sync(Sums& result, const Left& left, const Right& right, const Sums& addend) {
    result = addend;
    for (unsigned depth = 0; depth < SIDE; depth++) {
        for (unsigned i = 0; i < SUMS_PER_LANE; i++) {
            result.values[i] += left.values[depth] * right.values[SUMS_PER_LANE * depth + i];
        }
    }
}

static void store_matrix_sync(float* tile, const Sums& sums, unsigned stride, layout_t) {
    check_tile(tile, stride);
    std::copy_n(sums.values, SUMS_PER_LANE, tile + own_row() * stride + own_column());
}
}  // namespace nvcuda::wmma
