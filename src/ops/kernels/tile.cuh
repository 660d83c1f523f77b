// One warp's 16 × 16 matmul of operands in shared memory: on tensor cores for bf16, and in ordinary
// arithmetic for f32.
//
// Both versions of `Accumulator` start at zero, and have the same two methods:
//
// - `add` adds `left · right`, both [16, 16]. An operand that is marked as transposed is stored
//   column by column, and any other row by row.
// - `write` stores the sums row by row.
//
// Tensor cores need addresses that are multiples of 32 bytes, and strides of a multiple of eight.

// The side of the matrices that a tensor core multiplies.
constexpr int FRAGMENT = 16;

#if BF16
namespace wmma = nvcuda::wmma;

// Gives the type by which `wmma` knows how an operand is stored.
template <bool TRANSPOSED> struct Layout {
    typedef wmma::row_major Type;
};
template <> struct Layout<true> {
    typedef wmma::col_major Type;
};

template <class Role, bool TRANSPOSED>
using OperandFragment =
    wmma::fragment<Role, FRAGMENT, FRAGMENT, FRAGMENT, Element, typename Layout<TRANSPOSED>::Type>;

struct Accumulator {
    wmma::fragment<wmma::accumulator, FRAGMENT, FRAGMENT, FRAGMENT, float> sums;

    DEVICE Accumulator() { wmma::fill_fragment(sums, 0.0f); }

    template <bool LEFT_TRANSPOSED, bool RIGHT_TRANSPOSED>
    DEVICE void add(const Element* left, int left_stride, const Element* right, int right_stride) {
        OperandFragment<wmma::matrix_a, LEFT_TRANSPOSED> left_fragment;
        OperandFragment<wmma::matrix_b, RIGHT_TRANSPOSED> right_fragment;
        wmma::load_matrix_sync(left_fragment, left, left_stride);
        wmma::load_matrix_sync(right_fragment, right, right_stride);
        wmma::mma_sync(sums, left_fragment, right_fragment, sums);
    }

    DEVICE void write(float* to, int stride) const {
        wmma::store_matrix_sync(to, sums, stride, wmma::mem_row_major);
    }
};
#else
template <bool TRANSPOSED> DEVICE int offset_of(int row, int column, int stride) {
    return TRANSPOSED ? column * stride + row : row * stride + column;
}

// Two lanes share a row of the sums, and each holds eight neighbouring columns of it.
struct Accumulator {
    Eight sums = {};

    static DEVICE int own_row() { return lane() / 2; }
    static DEVICE int own_column() { return lane() % 2 * 8; }

    template <bool LEFT_TRANSPOSED, bool RIGHT_TRANSPOSED>
    DEVICE void add(const Element* left, int left_stride, const Element* right, int right_stride) {
        int row = own_row();
        int column = own_column();
#pragma unroll 4
        for (int depth = 0; depth < FRAGMENT; depth++) {
            float factor = left[offset_of<LEFT_TRANSPOSED>(row, depth, left_stride)];
            EACH(i) {
                int offset = offset_of<RIGHT_TRANSPOSED>(depth, column + i, right_stride);
                sums.at[i] += factor * right[offset];
            }
        }
    }

    DEVICE void write(float* to, int stride) const {
        store_whole(to + own_row() * stride + own_column(), sums);
    }
};
#endif
