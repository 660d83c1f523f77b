// Attention for one new token of each hypothesis. The grid is (hypotheses / WARPS, heads, slices of the values).
//
// A warp takes 32 keys at a time, one a lane, and then blends their values, two columns a lane.
KERNEL(cached_attention, THREADS, Element* output, const Element* queries, const Element* cache, const int* starts,
       const unsigned* visible, int rows, int heads, int d_k, int d_v, float scale) {
    Long row = thread_in_grid() / 32, stride = heads * (d_k + d_v);
    if (row >= rows) return;
    int head = blockIdx.y, column = blockIdx.z * SLICE + lane(), end = starts[row + 1];
    const Element* query = queries + (row * heads + head) * d_k;

    float largest = -INFINITY, sum = 0.0f, low = 0.0f, high = 0.0f;
    for (int first = starts[row]; first < end; first += 32) {
        float score = -INFINITY;
        if (first + lane() < end) {
            const Element* key = cache + visible[first + lane()] * stride + head * d_k;
            score = 0.0f;
            for (int step = 0; step < d_k; step += 8) {
                Eight left = load(query + step, d_k - step), right = load(key + step, d_k - step);
                EACH(i) score += left.at[i] * right.at[i];
            }
            score *= scale;
        }
        float peak = fmaxf(largest, across_lanes(score, Max()));
        float shrink = __expf(largest - peak), term = __expf(score - peak);
        largest = peak, sum = sum * shrink + across_lanes(term, Add()), low *= shrink, high *= shrink;
        for (int key = 0; key < 32 && first + key < end; key++) {
            float weight = __shfl_sync(WHOLE_WARP, term, key);
            const Element* value = cache + visible[first + key] * stride + heads * d_k + head * d_v;
            if (column < d_v) low += weight * float(value[column]);
            if (column + 32 < d_v) high += weight * float(value[column + 32]);
        }
    }
    output += (row * heads + head) * d_v;
    if (column < d_v) output[column] = Element(low / sum);
    if (column + 32 < d_v) output[column + 32] = Element(high / sum);
}
