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

// The lanes that share a head, each of which takes eight columns of a slice.
constexpr int HEAD_LANES = SLICE / 8;
// It must equal its namesake in `cached_attention.rs`.
constexpr int WARP_HEADS = WARP_SIZE / HEAD_LANES;
// The keys whose loads are in flight together.
constexpr int KEYS_AT_ONCE = 4;

// Writes the context of each query. A warp takes one hypothesis, four heads and a slice of 64 columns
// of their values, so the grid is (hypotheses / WARPS, heads / WARP_HEADS, slices). The hypotheses of
// a beam mostly see the same rows, which all but the first warp then find in the cache.
//
//   output   [rows, heads · d_v]
//   queries  [rows, query_stride], of which the first heads · d_k columns are read
//   cache    [tokens, heads · (d_k + d_v)]: the keys of all heads, and then their values
//   starts   [rows + 1]: where each query's list begins in `visible`, and where the last one ends
//   visible  the rows of the cache that the queries see, one list after another
KERNEL(cached_attention, THREADS, 2 + BF16, Element* output, const Element* queries,
       const Element* cache, const int* starts, const unsigned* visible, int rows, int query_stride,
       int heads, int d_k, int d_v, float scale, PositionBias position_bias) {
    Long row = thread_in_grid() / WARP_SIZE;
    if (row >= rows) {
        return;
    }
    // Spare lanes repeat the last head, since the whole warp must take part in each shuffle.
    int own_head = blockIdx.y * WARP_HEADS + lane() / HEAD_LANES;
    int head = min(own_head, heads - 1);
    int offset = lane() % HEAD_LANES * 8;
    int value_column = slice_start() + offset;
    Long cache_stride = heads * (d_k + d_v);
    const Element* query = queries + row * query_stride + head * d_k;
    const Element* first_key = cache + head * d_k;
    const Element* first_value = cache + heads * d_k + head * d_v + value_column;
    int end = starts[row + 1];

    // This is an online softmax. The sums are relative to the largest score so far, so that no
    // exponential can overflow.
    float largest = -INFINITY;
    float denominator = 0.0f;
    Eight sums = {};
    for (int first = starts[row]; first < end; first += KEYS_AT_ONCE) {
        Long row_offsets[KEYS_AT_ONCE];
        Fetched<Element> values[KEYS_AT_ONCE];
        EACH_BELOW(k, KEYS_AT_ONCE) {
            row_offsets[k] = visible[min(first + k, end - 1)] * cache_stride;
            values[k] = fetch(first_value + row_offsets[k], d_v - value_column);
        }

        float scores[KEYS_AT_ONCE] = {};
        for (int column = offset; column < d_k; column += SLICE) {
            Fetched<Element> keys[KEYS_AT_ONCE];
            EACH_BELOW(k, KEYS_AT_ONCE) {
                keys[k] = fetch(first_key + row_offsets[k] + column, d_k - column);
            }
            Eight query_part = load(query + column, d_k - column);
            EACH_BELOW(k, KEYS_AT_ONCE) {
                Eight key_part = widen(keys[k]);
                EACH(i) {
                    scores[k] += query_part.at[i] * key_part.at[i];
                }
            }
        }

        float new_largest = largest;
        EACH_BELOW(k, KEYS_AT_ONCE) {
            float score = across_lanes<HEAD_LANES>(scores[k], Add()) * scale;
            if (position_bias.table) {
                // The query is the last token of its list.
                score += position_bias.at(first + k - (end - 1), head, heads);
            }
            // A key beyond the list gets -∞, which becomes a weight of zero.
            scores[k] = first + k < end ? score : -INFINITY;
            new_largest = fmaxf(new_largest, scores[k]);
        }

        float rescale = exponential(largest - new_largest);
        largest = new_largest;
        denominator *= rescale;
        EACH(i) {
            sums.at[i] *= rescale;
        }
        EACH_BELOW(k, KEYS_AT_ONCE) {
            float weight = exponential(scores[k] - largest);
            denominator += weight;
            Eight value = widen(values[k]);
            EACH(i) {
                sums.at[i] += weight * value.at[i];
            }
        }
    }

    EACH(i) {
        sums.at[i] = __fdividef(sums.at[i], denominator);
    }
    if (own_head < heads) {
        store(output + (row * heads + head) * d_v + value_column, d_v - value_column, sums);
    }
}
