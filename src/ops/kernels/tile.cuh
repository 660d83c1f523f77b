// One warp's 16 × 16 sums of products, from operands in shared memory: on tensor cores for bf16, else on plain ones.
//
// `add` takes 16 steps of depth. `left` is [rows, depth] and `right` is [depth, columns], unless they are turned.
// Addresses are multiples of 32 bytes, and strides of eight values: PTX wants each row aligned to a lane's share.
#if BF16
namespace wmma = nvcuda::wmma;

template <bool TURNED> struct Order {
    typedef wmma::row_major Type;
};
template <> struct Order<true> {
    typedef wmma::col_major Type;
};

struct Sums {
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;

    DEVICE Sums() { wmma::fill_fragment(sums, 0.0f); }

    template <bool LEFT_TURNED, bool RIGHT_TURNED>
    DEVICE void add(const Element* left, int left_stride, const Element* right, int right_stride) {
        wmma::fragment<wmma::matrix_a, 16, 16, 16, Element, typename Order<LEFT_TURNED>::Type> a;
        wmma::fragment<wmma::matrix_b, 16, 16, 16, Element, typename Order<RIGHT_TURNED>::Type> b;
        wmma::load_matrix_sync(a, left, left_stride);
        wmma::load_matrix_sync(b, right, right_stride);
        wmma::mma_sync(sums, a, b, sums);
    }

    DEVICE void write(float* to, int stride) const { wmma::store_matrix_sync(to, sums, stride, wmma::mem_row_major); }
};
#else
struct Sums {
    Eight sums = {};

    template <bool LEFT_TURNED, bool RIGHT_TURNED>
    DEVICE void add(const Element* left, int left_stride, const Element* right, int right_stride) {
        int row = lane() / 2, column = lane() % 2 * 8;
#pragma unroll 4
        for (int step = 0; step < 16; step++) {
            float factor = left[LEFT_TURNED ? step * left_stride + row : row * left_stride + step];
            EACH(i) {
                int at = RIGHT_TURNED ? (column + i) * right_stride + step : step * right_stride + column + i;
                sums.at[i] += factor * right[at];
            }
        }
    }

    DEVICE void write(float* to, int stride) const { store(to + lane() / 2 * stride + lane() % 2 * 8, 8, sums); }
};
#endif
