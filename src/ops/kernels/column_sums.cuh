// Finishes the sums over tokens that are the gradients of biases and gains.
//
// The kernel that computes a gradient also sums it over each of its blocks' rows. Adding those
// partial sums here, and not with atomics, keeps the order of the sum fixed.

// The columns that one block adds up. It must equal its namesake in `column_sums.rs`.
constexpr int SUM_COLUMNS = 32;

// One gradient, and the partial sums that are added to it.
struct ColumnSums {
    // [width]
    float* gradient;
    // [rows, width]
    const float* partial_sums;
    int rows;
    int width;
};

// Adds up to three sets of partial sums to their gradients. The grid is (width / SUM_COLUMNS, sets).
KERNEL(add_column_sums, THREADS, 4, ColumnSums first, ColumnSums second, ColumnSums third) {
    constexpr int THREADS_IN_ROW = SUM_COLUMNS / 8;
    constexpr int ROW_GROUPS = THREADS / THREADS_IN_ROW;
    __shared__ __align__(16) float by_group[ROW_GROUPS][SUM_COLUMNS];
    ColumnSums set = blockIdx.y == 0 ? first : blockIdx.y == 1 ? second : third;

    int group = threadIdx.x / THREADS_IN_ROW;
    int own_offset = threadIdx.x % THREADS_IN_ROW * 8;
    int column = blockIdx.x * SUM_COLUMNS + own_offset;
    Eight sums = {};
#pragma unroll 4
    for (Long row = group; row < set.rows; row += ROW_GROUPS) {
        add_to(sums, load(set.partial_sums + row * set.width + column, set.width - column));
    }
    store_whole(&by_group[group][own_offset], sums);
    __syncthreads();

    // From here on a thread has one column, and not eight.
    int own_column = blockIdx.x * SUM_COLUMNS + threadIdx.x;
    if (threadIdx.x >= SUM_COLUMNS || own_column >= set.width) {
        return;
    }
    float total = 0.0f;
    for (int other = 0; other < ROW_GROUPS; other++) {
        total += by_group[other][threadIdx.x];
    }
    set.gradient[own_column] += total;
}
