// Attention within packed sentences, forward and backward, for heads of any width in either type.
// `flash_attention.cuh` is faster for the usual widths in bf16.
//
// The grid is (sentences × tiles, heads, slices of a head's columns). A block owns one tile of
// tokens, and loops over the tiles on the other side of the attention.
//
// As in FlashAttention, the weights are never stored. The backward pass recomputes them twice, once
// in the blocks that own queries and once in those that own keys. That is the price of having no
// atomics.
#include "attention_inputs.cuh"
#include "attention_tiles.cuh"

// The head that a block works on, which is `blockIdx.y`, in the block's sentence.
//
// A `query` or a `key` is the position in that sentence at which a tile begins.
struct TiledHead : AttentionHead {
    // The position of the first token that this block owns.
    int tile_start;

    // `tiles` are those of the longest sentence. The spare blocks of a shorter one return at once.
    DEVICE TiledHead(const Attention& attention, int tiles)
        : AttentionHead(attention, blockIdx.x / tiles, blockIdx.y),
          tile_start(blockIdx.x % tiles * TILE) {}

    // Returns how many keys the last query of this block sees.
    DEVICE int visible_keys() const { return keys_seen_before(tile_start + TILE); }

    // Returns this thread's scaled scores of a tile. A key that the query cannot see gets -∞, which
    // becomes a weight of zero.
    DEVICE Eight scores(Shared& shared, int query, int key) const {
        HeadView tile_queries = biased_queries().from(query);
        HeadView tile_keys = keys_in(keys_values).from(key);
        Eight scores = dot_products(shared, tile_queries, tile_keys);
        int visible = keys_seen_before(query + own_row() + 1);
        EACH(i) {
            bool is_visible = key + own_column() + i < visible;
            scores.at[i] = is_visible ? scores.at[i] * scale : -INFINITY;
        }
        if (position_bias.table) {
            int first_distance = key + own_column() - query - own_row();
            EACH(i) {
                scores.at[i] += position_bias.at(first_distance + i, head, heads);
            }
        }
        return scores;
    }

    // Applies dropout to this thread's weights of a tile, or to their gradients.
    DEVICE Eight with_dropout(Eight values, int query, int key) const {
        if (dropout.threshold == 0 || query + own_row() >= query_count) {
            return values;
        }
        int row = first_query + query + own_row();
        multiply_by(values, mask(dropout, row, mask_column(key + own_column())));
        return values;
    }

    // Returns this thread's gradients of a tile's weights: `dropout(d_output · valuesᵀ)`.
    DEVICE Eight d_weights(Shared& shared, Element* d_output, int query, int key) const {
        HeadView d_context = context_in(d_output).from(query);
        HeadView values = biased_values().from(key);
        Eight d_dropped = dot_products(shared, d_context, values);
        return with_dropout(d_dropped, query, key);
    }

    // Turns the `gradients` of the weights into those of the unscaled scores. `mean` is
    // `Σ weight · d_weight` over all keys of the query.
    DEVICE Eight d_scores(const Eight& weights, Eight gradients, float mean) const {
        EACH(i) {
            gradients.at[i] = weights.at[i] * (gradients.at[i] - mean) * scale;
        }
        return gradients;
    }
};

// One query's softmax over the keys so far, and the mean of some values under its weights.
//
// The sums are relative to the largest score so far, so that no exponential can overflow. They are
// rescaled whenever that score grows.
struct OnlineSoftmax {
    float largest = -INFINITY;
    // The sum of `exp(score - largest)`.
    float sum = 0.0f;
    // The sum of `exp(score - largest) · value`.
    float weighted_sum = 0.0f;

    // Takes in one tile of keys. The whole warp must call it.
    DEVICE void add(const Eight& scores, const Eight& values) {
        float own_largest = largest;
        EACH(i) {
            own_largest = fmaxf(own_largest, scores.at[i]);
        }
        float new_largest = across_lanes<THREADS_PER_ROW>(own_largest, Max());

        float own_sum = 0.0f;
        float own_weighted_sum = 0.0f;
        EACH(i) {
            float term = exponential(scores.at[i] - new_largest);
            own_sum += term;
            own_weighted_sum += term * values.at[i];
        }

        float rescale = exponential(largest - new_largest);
        sum = sum * rescale + across_lanes<THREADS_PER_ROW>(own_sum, Add());
        weighted_sum =
            weighted_sum * rescale + across_lanes<THREADS_PER_ROW>(own_weighted_sum, Add());
        largest = new_largest;
    }

    // Returns the logarithm of the sum of `exp(score)`.
    DEVICE float log_sum_exp() const { return largest + logf(sum); }

    DEVICE float mean() const { return weighted_sum / sum; }
};

// Turns some scores of one query into the softmax's weights.
DEVICE Eight softmax_weights(Eight scores, float log_sum_exp) {
    EACH(i) {
        scores.at[i] = exponential(scores.at[i] - log_sum_exp);
    }
    return scores;
}

// Writes `dropout(softmax(queries · keysᵀ · scale)) · values` to `output`, which is
// [query tokens, heads · d_v]. A block owns a tile of queries.
//
// The sums in a tensor core cannot be rescaled row by row. So a first pass over the keys finds the
// softmax's denominators, and a second one adds up the values.
KERNEL(attention, TILE_THREADS, 3 + BF16, Element* output, Attention attention, int tiles) {
    __shared__ Shared shared;
    TiledHead inputs(attention, tiles);
    int query = inputs.tile_start;
    int visible_keys = inputs.visible_keys();
    if (query >= inputs.query_count) {
        return;
    }

    OnlineSoftmax softmax;
    Eight scores = {};
    for (int key = 0; key < visible_keys; key += TILE) {
        scores = inputs.scores(shared, query, key);
        softmax.add(scores, Eight{});
    }

    WeightedSums context;
    for (int key = 0; key < visible_keys; key += TILE) {
        // Most sentences are a single tile, whose scores are still there from the first pass.
        if (visible_keys > TILE) {
            scores = inputs.scores(shared, query, key);
        }
        Eight weights = softmax_weights(scores, softmax.log_sum_exp());
        Eight dropped = inputs.with_dropout(weights, query, key);
        HeadView values = inputs.biased_values().from(key);
        context.add<false>(shared, dropped, values);
    }
    context.write(shared, inputs.context_in(output).from(query));
}

// Writes `d_queries = d_scores · keys`. A block owns a tile of queries.
//
// It also writes the statistics that `attention_backward_keys` needs, whose blocks never see all
// keys of a query.
//
//   d_queries   [query tokens, heads · d_k]
//   bias_sums   [blocks along x, heads · d_k] or null: each block's sums of `d_queries`
//   statistics  [query tokens, heads]
//   d_output    [query tokens, heads · d_v]
KERNEL(attention_backward_queries, TILE_THREADS, 3 + BF16, Element* d_queries, float* bias_sums,
       Statistics* statistics, Element* d_output, Attention attention, int tiles) {
    __shared__ Shared shared;
    TiledHead inputs(attention, tiles);
    int query = inputs.tile_start;
    int visible_keys = inputs.visible_keys();
    if (query >= inputs.query_count) {
        write_slice_sums(bias_sums, shared, 0, inputs.heads, inputs.d_k);
        return;
    }

    OnlineSoftmax softmax;
    Eight scores = {};
    Eight d_weights = {};
    for (int key = 0; key < visible_keys; key += TILE) {
        scores = inputs.scores(shared, query, key);
        d_weights = inputs.d_weights(shared, d_output, query, key);
        softmax.add(scores, d_weights);
    }

    // Every slice and every thread of a row has the same statistics, so only the first writes them.
    if (blockIdx.z == 0 && own_column() == 0) {
        Statistics own = {softmax.log_sum_exp(), softmax.mean()};
        inputs.write_statistics(statistics, query + own_row(), own);
    }

    WeightedSums gradient;
    for (int key = 0; key < visible_keys; key += TILE) {
        if (visible_keys > TILE) {
            scores = inputs.scores(shared, query, key);
            d_weights = inputs.d_weights(shared, d_output, query, key);
        }
        Eight weights = softmax_weights(scores, softmax.log_sum_exp());
        Eight d_scores = inputs.d_scores(weights, d_weights, softmax.mean());
        HeadView keys = inputs.keys_in(inputs.keys_values).from(key);
        gradient.add<false>(shared, d_scores, keys);
    }
    gradient.write(shared, inputs.queries_in(d_queries).from(query));
    write_slice_sums(bias_sums, shared, inputs.query_count - query, inputs.heads, inputs.d_k);
}

// Writes `d_keys = d_scoresᵀ · queries` and `d_values = dropout(weights)ᵀ · d_output`. A block owns
// a tile of keys.
//
//   d_keys_values  [key tokens, heads · (d_k + d_v)]
//   bias_sums      [blocks along x, heads · d_v] or null: each block's sums of `d_values`
//   statistics     [query tokens, heads], from `attention_backward_queries`
//   d_output       [query tokens, heads · d_v]
KERNEL(attention_backward_keys, TILE_THREADS, 3 + BF16, Element* d_keys_values, float* bias_sums,
       const Statistics* statistics, Element* d_output, Attention attention, int tiles) {
    __shared__ Shared shared;
    TiledHead inputs(attention, tiles);
    int key = inputs.tile_start;
    if (key >= inputs.key_count) {
        write_slice_sums(bias_sums, shared, 0, inputs.heads, inputs.d_v);
        return;
    }

    WeightedSums d_keys;
    WeightedSums d_values;
    int first_query = inputs.causal ? key : 0;
    for (int query = first_query; query < inputs.query_count; query += TILE) {
        Statistics softmax = inputs.read_statistics(statistics, query + own_row());
        Eight scores = inputs.scores(shared, query, key);
        Eight weights = softmax_weights(scores, softmax.log_sum_exp);

        Eight dropped = inputs.with_dropout(weights, query, key);
        HeadView d_context = inputs.context_in(d_output).from(query);
        d_values.add<true>(shared, dropped, d_context);

        Eight d_weights = inputs.d_weights(shared, d_output, query, key);
        Eight d_scores = inputs.d_scores(weights, d_weights, softmax.mean);
        HeadView queries = inputs.biased_queries().from(query);
        d_keys.add<true>(shared, d_scores, queries);
    }
    d_keys.write(shared, inputs.keys_in(d_keys_values).from(key));
    d_values.write(shared, inputs.values_in(d_keys_values).from(key));
    write_slice_sums(bias_sums, shared, inputs.key_count - key, inputs.heads, inputs.d_v);
}
