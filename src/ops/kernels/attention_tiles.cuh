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

// When the block copies [TILE, SLICE], eight threads share a row, and each thread has this many rows.
constexpr int SLICE_PARTS = TILE / (TILE_THREADS / 8);

// Returns where this thread's eight values begin in each of those rows.
DEVICE int slice_offset() { return threadIdx.x % 8 * 8; }

// A loop over this thread's rows of such a copy.
#define EACH_ROW_OF_SLICE(part, row)                                              \
    _Pragma("unroll") for (int part = 0, row = threadIdx.x / 8; part < SLICE_PARTS; \
                           part++, row += TILE / SLICE_PARTS)

// This thread's share of [TILE, SLICE], on its way to shared memory.
struct FetchedSlice {
    Fetched<Element> parts[SLICE_PARTS];
};

// Starts the loads of [TILE, SLICE] of `from`, from `first_column` on. It is padded with zeros.
DEVICE FetchedSlice fetch_slice(const HeadView& from, int first_column) {
    int column = first_column + slice_offset();
    FetchedSlice slice;
    EACH_ROW_OF_SLICE(part, row) {
        slice.parts[part] = fetch(from.address(row, column), from.remaining(row, column));
    }
    return slice;
}

// Writes a slice to shared memory. It is converted only if `from` has a bias to add.
//
// Rows of padding get the bias too, which does no harm, since their weights are zero.
DEVICE void put_slice(Element (*to)[Shared::OPERAND_STRIDE], FetchedSlice slice,
                      const HeadView& from, int first_column) {
    if (from.bias) {
        int column = first_column + slice_offset();
        Eight bias = load(from.bias + column, from.columns - column);
        EACH_ROW_OF_SLICE(part, row) {
            Eight values = widen(slice.parts[part]);
            add_to(values, bias);
            slice.parts[part] = narrow<Element>(values);
        }
    }
    EACH_ROW_OF_SLICE(part, row) {
        put_whole(&to[row][slice_offset()], slice.parts[part]);
    }
}

// Returns this thread's eight values of `left · rightᵀ`, for the first tile of both.
DEVICE Eight dot_products(Shared& shared, const HeadView& left, const HeadView& right) {
    // Each warp computes one quarter of the [32, 32] results.
    int left_row = warp() / 2 * FRAGMENT;
    int right_row = warp() % 2 * FRAGMENT;
    Accumulator quarter;
    for (int column = 0; column < left.columns; column += SLICE) {
        FetchedSlice left_slice = fetch_slice(left, column);
        FetchedSlice right_slice = fetch_slice(right, column);
        // A slow warp may still be reading the previous operands.
        __syncthreads();
        put_slice(shared.left, left_slice, left, column);
        put_slice(shared.right, right_slice, right, column);
        __syncthreads();
        for (int depth = 0; depth < SLICE && column + depth < left.columns; depth += FRAGMENT) {
            quarter.add<false, true>(&shared.left[left_row][depth], Shared::OPERAND_STRIDE,
                                     &shared.right[right_row][depth], Shared::OPERAND_STRIDE);
        }
    }

    // Which lane of a tensor core holds which sum is unspecified, so they go through shared memory.
    quarter.write(&shared.sums[left_row][right_row], Shared::SUMS_STRIDE);
    __syncthreads();
    return load_whole(&shared.sums[own_row()][own_column()]);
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
        FetchedSlice slice = fetch_slice(rows, first_column);
        __syncthreads();
        store_whole(&shared.weights[own_row()][own_column()], weights);
        put_slice(shared.right, slice, rows, first_column);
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
        int column = first_column + slice_offset();
        EACH_ROW_OF_SLICE(part, row) {
            Eight sums = load_whole(&shared.sums[row][slice_offset()]);
            store(to.address(row, column), to.remaining(row, column), sums);
        }
    }
};

// Sums the first `rows` rows of what `WeightedSums::write` has just written, for the gradient of a
// bias. A block with no tokens passes no rows, and so writes zeros.
//
// `partial_sums` is [blocks along x, heads · columns]. If it is null, nothing is done.
DEVICE void write_slice_sums(float* partial_sums, const Shared& shared, int rows, int heads,
                             int columns) {
    int column = slice_start() + threadIdx.x;
    if (!partial_sums || threadIdx.x >= SLICE || column >= columns) {
        return;
    }
    float total = 0.0f;
    for (int row = 0; row < min(rows, TILE); row++) {
        total += shared.sums[row][threadIdx.x];
    }
    partial_sums[(Long(blockIdx.x) * heads + blockIdx.y) * columns + column] = total;
}
