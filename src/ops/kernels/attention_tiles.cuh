// The matmuls of attention.
//
// A block of four warps works on a *tile* of 32 tokens and a *slice* of 64 of a head's columns at a
// time. So it needs the same shared memory for any length of sentence and any width of head.
//
// Scores, weights and their gradients are [32 queries, 32 keys], and stay in registers: each thread
// holds eight neighbours of one row. Every function here must be called by the whole block.

constexpr int TILE_THREADS = 128;
constexpr int TILE = 32;
constexpr int SLICE = 64;

// The threads that share one row of scores.
constexpr int THREADS_PER_ROW = TILE / 8;

// Returns the row of the scores that this thread holds, and the first of its eight columns.
DEVICE int own_row() { return threadIdx.x / THREADS_PER_ROW; }
DEVICE int own_column() { return threadIdx.x % THREADS_PER_ROW * 8; }

// Returns the first of the columns that this block writes.
DEVICE int slice_start() { return blockIdx.z * SLICE; }

// A block's shared memory. Its rows are padded, so that they start in different banks.
struct __align__(32) Shared {
    static constexpr int OPERAND_STRIDE = SLICE + 8;
    static constexpr int WEIGHTS_STRIDE = TILE + 8;
    static constexpr int SUMS_STRIDE = SLICE + 8;

    Element left[TILE][OPERAND_STRIDE];
    Element right[TILE][OPERAND_STRIDE];
    Element weights[TILE][WEIGHTS_STRIDE];
    float sums[TILE][SUMS_STRIDE];
};

// One head's part of one sentence in global memory: [rows, columns], within a wider matrix.
struct HeadView {
    Element* first;
    int rows;
    int columns;
    int stride;

    // Returns the view without the rows before `row`.
    DEVICE HeadView from(int row) const {
        return {first + Long(row) * stride, rows - row, columns, stride};
    }

    DEVICE Element* address(int row, int column) const {
        return first + Long(row) * stride + column;
    }

    // Returns how many values the row has from `column` on. Outside the view that is not positive,
    // so `load` gives zeros there and `store` writes nothing.
    DEVICE int remaining(int row, int column) const { return row < rows ? columns - column : 0; }
};

// A loop in which the block covers [TILE, SLICE]. Eight threads share a row, and this one takes the
// eight values from `offset` on.
#define EACH_EIGHT_OF_SLICE(row, offset)                                           \
    _Pragma("unroll") for (int row = threadIdx.x / 8, offset = threadIdx.x % 8 * 8; \
                           row < TILE; row += TILE_THREADS / 8)

// Copies [TILE, SLICE] of `from` to shared memory, from `first_column` on, and pads it with zeros.
DEVICE void copy_to_shared(Element (*to)[Shared::OPERAND_STRIDE], const HeadView& from,
                           int first_column) {
    EACH_EIGHT_OF_SLICE(row, offset) {
        int column = first_column + offset;
        Eight values = load(from.address(row, column), from.remaining(row, column));
        store(&to[row][offset], 8, values);
    }
}

// Returns this thread's eight values of `left · rightᵀ`, for the first tile of both.
DEVICE Eight dot_products(Shared& shared, const HeadView& left, const HeadView& right) {
    // Each warp computes one quarter of the [32, 32] results.
    int left_row = warp() / 2 * FRAGMENT;
    int right_row = warp() % 2 * FRAGMENT;
    Accumulator quarter;
    for (int column = 0; column < left.columns; column += SLICE) {
        // A slow warp may still be reading the previous operands.
        __syncthreads();
        copy_to_shared(shared.left, left, column);
        copy_to_shared(shared.right, right, column);
        __syncthreads();
        for (int depth = 0; depth < SLICE && column + depth < left.columns; depth += FRAGMENT) {
            quarter.add<false, true>(&shared.left[left_row][depth], Shared::OPERAND_STRIDE,
                                     &shared.right[right_row][depth], Shared::OPERAND_STRIDE);
        }
    }

    // Which lane of a tensor core holds which sum is unspecified, so they go through shared memory.
    quarter.write(&shared.sums[left_row][right_row], Shared::SUMS_STRIDE);
    __syncthreads();
    return load(&shared.sums[own_row()][own_column()], 8);
}

// Accumulates weighted sums of rows, [TILE, SLICE], for the block's slice of a head's columns.
//
// Each warp takes 16 of the columns.
struct WeightedSums {
    // The upper 16 rows, and the lower 16.
    Accumulator halves[2];

    // Adds `weights · rows`, or `weightsᵀ · rows` if `TRANSPOSED`, for the first tile of `rows`.
    template <bool TRANSPOSED>
    DEVICE void add(Shared& shared, const Eight& weights, const HeadView& rows) {
        int first_column = slice_start();
        // If keys and values differ in width, the last slices lie beyond the narrower ones.
        if (first_column >= rows.columns) {
            return;
        }
        __syncthreads();
        store(&shared.weights[own_row()][own_column()], 8, weights);
        copy_to_shared(shared.right, rows, first_column);
        __syncthreads();

#pragma unroll
        for (int half = 0; half < 2; half++) {
            int row = FRAGMENT * half;
#pragma unroll
            for (int depth = 0; depth < TILE; depth += FRAGMENT) {
                const Element* left =
                    TRANSPOSED ? &shared.weights[depth][row] : &shared.weights[row][depth];
                const Element* right = &shared.right[depth][FRAGMENT * warp()];
                halves[half].add<TRANSPOSED, false>(left, Shared::WEIGHTS_STRIDE, right,
                                                    Shared::OPERAND_STRIDE);
            }
        }
    }

    // Writes the sums to the first tile of `to`.
    DEVICE void write(Shared& shared, const HeadView& to) const {
        int first_column = slice_start();
        __syncthreads();
        halves[0].write(&shared.sums[0][FRAGMENT * warp()], Shared::SUMS_STRIDE);
        halves[1].write(&shared.sums[FRAGMENT][FRAGMENT * warp()], Shared::SUMS_STRIDE);
        __syncthreads();
        EACH_EIGHT_OF_SLICE(row, offset) {
            int column = first_column + offset;
            Element* address = to.address(row, column);
            int count = to.remaining(row, column);
            store(address, count, load(&shared.sums[row][offset], 8));
        }
    }
};
