// The products of attention, by a block of four warps, on 32 tokens and 64 of a head's columns at a time.
//
// So shared memory is the same for any sentence and any head. Of a 32 × 32 tile of scores, thread `t` holds eight
// neighbours in row `t / 4`.
constexpr int TILE_THREADS = 128, TILE = 32, SLICE = 64;

DEVICE int own_row() { return threadIdx.x / 4; }
DEVICE int own_column() { return threadIdx.x % 4 * 8; }

// Rows are padded, so that those of a tile fall into different banks.
struct __align__(32) Shared {
    static constexpr int OPERAND = SLICE + 8, WEIGHTS = TILE + 8, SUMS = SLICE + 8;
    Element left[TILE][OPERAND], right[TILE][OPERAND], weights[TILE][WEIGHTS];
    float sums[TILE][SUMS];
};

// One head's columns of a sentence, from some token on. Beyond `count` and `columns` it reads as zeros.
struct Rows {
    Element* first;
    int count, columns, stride;

    DEVICE Rows from(int row) const { return {first + Long(row) * stride, count - row, columns, stride}; }
    DEVICE Element* at(int row, int column) const { return first + Long(row) * stride + column; }
    DEVICE int left(int row, int column) const { return row < count ? columns - column : 0; }
};

#define EACH_EIGHT_OF_SLICE(row, offset) \
    _Pragma("unroll") for (int row = threadIdx.x / 8, offset = threadIdx.x % 8 * 8; row < TILE; row += TILE_THREADS / 8)

DEVICE void stage(Element (*to)[Shared::OPERAND], const Rows& from, int column) {
    EACH_EIGHT_OF_SLICE(row, offset) {
        store(&to[row][offset], 8, load(from.at(row, column + offset), from.left(row, column + offset)));
    }
}

// This thread's share of `left · rightᵀ`.
DEVICE Eight dot_products(Shared& shared, const Rows& left, const Rows& right) {
    int row = warp() / 2 * 16, other = warp() % 2 * 16;
    Sums sums;
    for (int column = 0; column < left.columns; column += SLICE) {
        __syncthreads();
        stage(shared.left, left, column);
        stage(shared.right, right, column);
        __syncthreads();
        for (int step = 0; step < SLICE && column + step < left.columns; step += 16) {
            sums.add<false, true>(&shared.left[row][step], Shared::OPERAND, &shared.right[other][step],
                                  Shared::OPERAND);
        }
    }
    sums.write(&shared.sums[row][other], Shared::SUMS);
    __syncthreads();
    return load(&shared.sums[own_row()][own_column()], 8);
}

// Weighted sums of rows, for the block's slice of the columns. A slice beyond the rows' columns does nothing.
struct Blend {
    Sums halves[2];

    // Adds `weights · rows`, or `weightsᵀ · rows` if they are turned.
    template <bool TURNED> DEVICE void add(Shared& shared, const Eight& weights, const Rows& rows) {
        int column = blockIdx.z * SLICE;
        if (column >= rows.columns) return;
        __syncthreads();
        store(&shared.weights[own_row()][own_column()], 8, weights);
        stage(shared.right, rows, column);
        __syncthreads();
#pragma unroll
        for (int half = 0; half < 2; half++) {
#pragma unroll
            for (int step = 0; step < TILE; step += 16) {
                const Element* left = TURNED ? &shared.weights[step][16 * half] : &shared.weights[16 * half][step];
                halves[half].add<TURNED, false>(left, Shared::WEIGHTS, &shared.right[step][16 * warp()],
                                                Shared::OPERAND);
            }
        }
    }

    DEVICE void write(Shared& shared, const Rows& to) const {
        int column = blockIdx.z * SLICE;
        __syncthreads();
        halves[0].write(&shared.sums[0][16 * warp()], Shared::SUMS);
        halves[1].write(&shared.sums[16][16 * warp()], Shared::SUMS);
        __syncthreads();
        EACH_EIGHT_OF_SLICE(row, offset) {
            store(to.at(row, column + offset), to.left(row, column + offset), load(&shared.sums[row][offset], 8));
        }
    }
};
