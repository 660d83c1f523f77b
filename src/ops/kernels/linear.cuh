// What cuBLAS leaves of a linear layer.

// A warp takes a row. The ReLU lets NaN pass, so that it reaches the loss.
KERNEL(add_bias, THREADS, Element* values, const float* bias, int rows, int width, int relu) {
    Long row = thread_in_grid() / 32;
    if (row >= rows) return;
    EACH_EIGHT_OF_ROW(column, width) {
        Eight value = load(values + row * width + column, width - column), shift = load(bias + column, width - column);
        EACH(i) {
            value.at[i] += shift.at[i];
            if (relu && value.at[i] < 0.0f) value.at[i] = 0.0f;
        }
        store(values + row * width + column, width - column, value);
    }
}

KERNEL(relu_backward, THREADS, Element* gradient, const Element* activations, Long length) {
    Long at = 8 * thread_in_grid();
    Eight change = load(gradient + at, length - at), activation = load(activations + at, length - at);
    EACH(i) change.at[i] = activation.at[i] > 0.0f ? change.at[i] : 0.0f;
    store(gradient + at, length - at, change);
}

// Sums each `block_rows` rows of `values`, times `factors` if there are any, into a row of `sums`.
// The grid is (rows / block_rows, width / 256).
KERNEL(column_sums, THREADS, float* sums, const Element* values, const Element* factors, int rows, int width,
       int block_rows, int accumulate) {
    int first = blockIdx.y * THREADS, column = first + 8 * lane();
    int start = blockIdx.x * block_rows, end = min(rows, start + block_rows);
    Eight own = {};
#pragma unroll 4
    for (Long row = start + warp(); row < end; row += WARPS) {
        Eight value = load(values + row * width + column, width - column);
        if (factors) {
            Eight factor = load(factors + row * width + column, width - column);
            EACH(i) value.at[i] *= factor.at[i];
        }
        EACH(i) own.at[i] += value.at[i];
    }
    float total = across_warps(own);
    sums += Long(blockIdx.x) * width + first + threadIdx.x;
    if (first + int(threadIdx.x) < width) *sums = accumulate ? *sums + total : total;
}
