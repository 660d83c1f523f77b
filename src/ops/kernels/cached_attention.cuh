// Attention in decoding: one new query for each hypothesis, over cached keys and values.

// Copies [rows, width] from a matrix whose rows are `stride` apart, to add it to a cache.
KERNEL(copy_columns, THREADS, 4, Element* to, const Element* from, int rows, int width, int stride) {
    Patch patch = patch_of_block(rows, width);
    Fetched<Element> values[WARP_ROWS];
    EACH_ROW(r) {
        values[r] = fetch(from + Long(patch.row(r)) * stride + patch.column(), patch.count(r));
    }
    EACH_ROW(r) {
        put(to + patch.offset(r), patch.count(r), values[r]);
    }
}

// Returns the dot product of two rows of `width` values. One thread computes it alone.
DEVICE float dot_product(const Element* left, const Element* right, int width) {
    float sum = 0.0f;
#pragma unroll 4
    for (int column = 0; column < width; column += 8) {
        Eight left_values = load(left + column, width - column);
        Eight right_values = load(right + column, width - column);
        EACH(i) {
            sum += left_values.at[i] * right_values.at[i];
        }
    }
    return sum;
}

// Writes the context of each query. A warp takes one hypothesis, one head and a slice of 64 columns
// of the values, so the grid is (hypotheses / WARPS, heads, slices).
//
// The warp takes 32 keys at a time. Each lane scores one of them, and then adds up two columns of
// all their values.
//
//   output   [rows, heads · d_v]
//   queries  [rows, query_stride], of which the first heads · d_k columns are read
//   cache    [tokens, heads · (d_k + d_v)]: the keys of all heads, and then their values
//   starts   [rows + 1]: where each query's list begins in `visible`, and where the last one ends
//   visible  the rows of the cache that the queries see, one list after another
KERNEL(cached_attention, THREADS, 2, Element* output, const Element* queries, const Element* cache,
       const int* starts, const unsigned* visible, int rows, int query_stride, int heads, int d_k,
       int d_v, float scale, PositionBias position_bias) {
    Long row = thread_in_grid() / WARP_SIZE;
    Long cache_stride = heads * (d_k + d_v);
    if (row >= rows) {
        return;
    }
    int head = blockIdx.y;
    int low_column = slice_start() + lane();
    int high_column = low_column + WARP_SIZE;
    int end = starts[row + 1];
    const Element* query = queries + row * query_stride + head * d_k;

    // This is an online softmax. The three sums are relative to the largest score so far, so that
    // no exponential can overflow.
    float largest = -INFINITY;
    float denominator = 0.0f;
    float low_sum = 0.0f;
    float high_sum = 0.0f;
    for (int first = starts[row]; first < end; first += WARP_SIZE) {
        // A lane beyond the list keeps -∞, which becomes a weight of zero.
        float score = -INFINITY;
        if (first + lane() < end) {
            const Element* key = cache + visible[first + lane()] * cache_stride + head * d_k;
            score = dot_product(query, key, d_k) * scale;
            if (position_bias.table) {
                // The query is the last token of its list.
                score += position_bias.at(first + lane() - (end - 1), heads);
            }
        }

        float new_largest = fmaxf(largest, across_lanes(score, Max()));
        float rescale = __expf(largest - new_largest);
        float own_weight = __expf(score - new_largest);
        largest = new_largest;
        denominator = denominator * rescale + across_lanes(own_weight, Add());
        low_sum *= rescale;
        high_sum *= rescale;

        for (int key = 0; key < WARP_SIZE && first + key < end; key++) {
            float weight = __shfl_sync(WHOLE_WARP, own_weight, key);
            const Element* cache_row = cache + visible[first + key] * cache_stride;
            const Element* value = cache_row + heads * d_k + head * d_v;
            if (low_column < d_v) {
                low_sum += weight * float(value[low_column]);
            }
            if (high_column < d_v) {
                high_sum += weight * float(value[high_column]);
            }
        }
    }

    output += (row * heads + head) * d_v;
    if (low_column < d_v) {
        output[low_column] = Element(low_sum / denominator);
    }
    if (high_column < d_v) {
        output[high_column] = Element(high_sum / denominator);
    }
}
