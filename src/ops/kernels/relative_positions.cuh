// The gradient of the biases that relative positions add to an attention's scores.

// The diagonals of a tile of scores. All scores of one diagonal have the same distance.
constexpr int DIAGONALS = 2 * TILE - 1;

// Sums the scores' gradients by bucket. A block owns a tile of queries, and each of its first
// threads a bucket. The grid is (sentences × tiles, heads).
//
//   partial_sums  [blocks along x, bucket_count, heads]
//   statistics    [query tokens, heads], from `attention_backward_queries`
//   d_output      [query tokens, heads · d_v]
KERNEL(attention_backward_positions, TILE_THREADS, 2, float* partial_sums, int bucket_count,
       const Statistics* statistics, Element* d_output, Attention attention, int tiles) {
    __shared__ Shared shared;
    __shared__ float by_diagonal[DIAGONALS];
    TiledHead inputs(attention, tiles);
    int query = inputs.tile_start;
    int visible_keys = query < inputs.query_count ? inputs.visible_keys() : 0;
    Statistics softmax = inputs.read_statistics(statistics, query + own_row());

    float total = 0.0f;
    for (int key = 0; key < visible_keys; key += TILE) {
        Eight weights = softmax_weights(inputs.scores(shared, query, key), softmax.log_sum_exp);
        Eight gradients = inputs.d_weights(shared, d_output, query, key);
        EACH(i) {
            gradients.at[i] = weights.at[i] * (gradients.at[i] - softmax.mean);
        }
        store_whole(&shared.sums[own_row()][own_column()], gradients);
        __syncthreads();

        if (threadIdx.x < DIAGONALS) {
            int shift = int(threadIdx.x) - (TILE - 1);
            float sum = 0.0f;
            for (int row = max(0, -shift); row < min(TILE, TILE - shift); row++) {
                sum += shared.sums[row][row + shift];
            }
            by_diagonal[threadIdx.x] = sum;
        }
        __syncthreads();

        for (int diagonal = 0; diagonal < DIAGONALS; diagonal++) {
            int distance = key - query + diagonal - (TILE - 1);
            if (inputs.position_bias.bucket(distance) == threadIdx.x) {
                total += by_diagonal[diagonal];
            }
        }
    }
    if (int(threadIdx.x) < bucket_count) {
        Long row = Long(blockIdx.x) * bucket_count + threadIdx.x;
        partial_sums[row * inputs.heads + blockIdx.y] = total;
    }
}
