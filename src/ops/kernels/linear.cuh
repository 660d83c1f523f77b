// The parts of a linear layer that cuBLAS does not do: the bias, the activation, and the gradient
// of the bias.

// Adds `bias` to each row of `values`, which is [rows, width], and applies the activation. A warp
// takes a row.
KERNEL(add_bias, THREADS, Element* values, const float* bias, int rows, int width, int activation) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    values += row * width;
    EACH_EIGHT_OF_ROW(column, width) {
        int count = width - column;
        Eight value = load(values + column, count);
        Eight shift = load(bias + column, count);
        EACH(i) {
            value.at[i] = activation_of(activation, value.at[i] + shift.at[i]);
        }
        store(values + column, count, value);
    }
}

// Sums every `block_rows` rows of `values` into one row of `sums`, or adds to it if `accumulate`.
//
// `values` is [rows, width]. Unless `factors` is null, it has that shape too, and each value is
// multiplied by its factor first. The grid is (rows / block_rows, width / THREADS).
KERNEL(column_sums, THREADS, float* sums, const Element* values, const Element* factors, int rows,
       int width, int block_rows, int accumulate) {
    int first_column = blockIdx.y * THREADS;
    int first_row = blockIdx.x * block_rows;
    int end_row = min(rows, first_row + block_rows);

    // Each warp sums a share of the rows, and each of its lanes eight columns.
    int column = first_column + 8 * lane();
    int count = width - column;
    Eight partial_sums = {};
#pragma unroll 4
    for (Long row = first_row + warp(); row < end_row; row += WARPS) {
        Eight value = load(values + row * width + column, count);
        if (factors) {
            Eight factor = load(factors + row * width + column, count);
            EACH(i) {
                value.at[i] *= factor.at[i];
            }
        }
        EACH(i) {
            partial_sums.at[i] += value.at[i];
        }
    }

    // Each thread then gets the total of one column.
    float total = across_warps(partial_sums);
    int own_column = first_column + int(threadIdx.x);
    if (own_column >= width) {
        return;
    }
    float* sum = sums + Long(blockIdx.x) * width + own_column;
    *sum = accumulate ? *sum + total : total;
}
