// Attention within packed sentences, forward and backward.
//
// The grid is (sentences × tiles, heads, slices of a head's columns). A block owns one tile of
// tokens, and loops over the tiles on the other side of the attention.
//
// As in FlashAttention, the weights are never stored. The backward pass recomputes them twice, once
// in the blocks that own queries and once in those that own keys. That is the price of having no
// atomics.
#include "attention_tiles.cuh"

// What the backward pass knows of one query's softmax over all its keys.
struct Statistics {
    float log_sum_exp;
    // `Σ weight · d_weight`
    float mean;
};

// The biases that relative positions add to the scores, as `RelativePositions` in Rust.
struct PositionBias {
    // [buckets, heads], or null if the attention has no relative positions.
    const float* table;
    // [2 · max_distance + 1]: the bucket of each distance, from `-max_distance` on.
    const unsigned* buckets;
    int max_distance;

    // `distance` is the key's position less the query's.
    DEVICE unsigned bucket(int distance) const {
        return buckets[max(0, min(distance, max_distance) + max_distance)];
    }

    // Returns the bias of this block's head, which is `blockIdx.y`.
    DEVICE float at(int distance, int heads) const {
        return table[bucket(distance) * heads + blockIdx.y];
    }
};

// The inputs of an attention, which all its kernels share.
//
// Its methods speak of this block's sentence, and of its head, which is `blockIdx.y`. A `query` or
// a `key` is the position in that sentence at which a tile begins.
struct Attention {
    // [query tokens, heads · d_k]
    Element* queries;
    // [key tokens, heads · (d_k + d_v)]: the keys of all heads, and then their values.
    Element* keys_values;
    // [heads · d_k] and [heads · d_v]: the biases that have yet to be added, or null. That of the
    // keys would shift all scores of a query alike, so it changes nothing and has no gradient.
    const float* query_bias;
    const float* value_bias;
    // Both are [sentences + 1]: the first row of each sentence, and the end of the last.
    const int* query_starts;
    const int* key_starts;
    // The distances between the rows of both matrices, and of their gradients.
    int query_stride;
    int key_stride;
    int heads;
    int d_k;
    int d_v;
    // Whether a query sees only the keys up to its own position.
    int causal;
    // The tiles in the longest sentence. The spare blocks of a shorter one return at once.
    int tiles;
    // The factor on every score.
    float scale;
    // The dropout of the weights.
    Dropout dropout;
    PositionBias position_bias;

    DEVICE int sentence() const { return blockIdx.x / tiles; }

    // Returns the position of the first token that this block owns.
    DEVICE int tile_start() const { return blockIdx.x % tiles * TILE; }

    DEVICE int query_count() const {
        return query_starts[sentence() + 1] - query_starts[sentence()];
    }

    DEVICE int key_count() const { return key_starts[sentence() + 1] - key_starts[sentence()]; }

    // Returns how many keys the last query of this block sees.
    DEVICE int visible_keys() const {
        return causal ? min(key_count(), tile_start() + TILE) : key_count();
    }

    // Views this head in a matrix whose heads are `columns` wide, and begin at the column `offset`.
    DEVICE HeadView view(Element* matrix, const int* starts, int stride, int offset,
                         int columns) const {
        int first_row = starts[sentence()];
        Element* first = matrix + Long(first_row) * stride + offset + blockIdx.y * columns;
        int rows = starts[sentence() + 1] - first_row;
        return {first, rows, columns, stride};
    }

    // Views this head in the queries or in their gradient.
    DEVICE HeadView queries_in(Element* matrix) const {
        return view(matrix, query_starts, query_stride, 0, d_k);
    }

    // Views this head in the attention's output or in its gradient.
    DEVICE HeadView context_in(Element* matrix) const {
        return view(matrix, query_starts, heads * d_v, 0, d_v);
    }

    // Views this head's keys in `keys_values` or in their gradient.
    DEVICE HeadView keys_in(Element* matrix) const {
        return view(matrix, key_starts, key_stride, 0, d_k);
    }

    // Views this head's values in `keys_values` or in their gradient.
    DEVICE HeadView values_in(Element* matrix) const {
        return view(matrix, key_starts, key_stride, heads * d_k, d_v);
    }

    // Views this head's queries, with their bias.
    DEVICE HeadView biased_queries() const {
        HeadView head = queries_in(queries);
        head.bias = query_bias ? query_bias + blockIdx.y * d_k : nullptr;
        return head;
    }

    // Views this head's values, with their bias.
    DEVICE HeadView biased_values() const {
        HeadView head = values_in(keys_values);
        head.bias = value_bias ? value_bias + blockIdx.y * d_v : nullptr;
        return head;
    }

    // Returns the offset of one query's statistics in [query tokens, heads, 2].
    DEVICE Long statistics_offset(int position) const {
        Long row = query_starts[sentence()] + position;
        return 2 * (row * heads + blockIdx.y);
    }

    // Reads the statistics of this thread's query. A row beyond the sentence gets an infinite
    // denominator, and so weights of zero.
    DEVICE Statistics own_statistics(const float* statistics, int query) const {
        if (query + own_row() >= query_count()) {
            return {INFINITY, 0.0f};
        }
        const float* own = statistics + statistics_offset(query + own_row());
        return {own[0], own[1]};
    }

    // Returns this thread's scaled scores of a tile. A key that the query cannot see gets -∞, which
    // becomes a weight of zero.
    DEVICE Eight scores(Shared& shared, int query, int key) const {
        HeadView tile_queries = biased_queries().from(query);
        HeadView tile_keys = keys_in(keys_values).from(key);
        Eight scores = dot_products(shared, tile_queries, tile_keys);
        int visible = causal ? min(key_count(), query + own_row() + 1) : key_count();
        EACH(i) {
            bool is_visible = key + own_column() + i < visible;
            scores.at[i] = is_visible ? scores.at[i] * scale : -INFINITY;
        }
        if (position_bias.table) {
            int first_distance = key + own_column() - query - own_row();
            EACH(i) {
                scores.at[i] += position_bias.at(first_distance + i, heads);
            }
        }
        return scores;
    }

    // Applies dropout to this thread's weights of a tile, or to their gradients.
    DEVICE Eight with_dropout(Eight values, int query, int key) const {
        if (dropout.threshold == 0 || query + own_row() >= query_count()) {
            return values;
        }
        Long row = query_starts[sentence()] + query + own_row();
        // The head and the key make up the mask's column, as in `dropout.rs`.
        multiply_by(values, mask(dropout, row, blockIdx.y << 16 | (key + own_column())));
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
            float term = __expf(scores.at[i] - new_largest);
            own_sum += term;
            own_weighted_sum += term * values.at[i];
        }

        float rescale = __expf(largest - new_largest);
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
        scores.at[i] = __expf(scores.at[i] - log_sum_exp);
    }
    return scores;
}

// Writes `dropout(softmax(queries · keysᵀ · scale)) · values` to `output`, which is
// [query tokens, heads · d_v]. A block owns a tile of queries.
//
// The sums in a tensor core cannot be rescaled row by row. So a first pass over the keys finds the
// softmax's denominators, and a second one adds up the values.
KERNEL(attention, TILE_THREADS, 3 + BF16, Element* output, Attention inputs) {
    __shared__ Shared shared;
    int query = inputs.tile_start();
    int visible_keys = inputs.visible_keys();
    if (query >= inputs.query_count()) {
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
//   statistics  [query tokens, heads, 2]: `log Σ exp(score)`, and `Σ weight · d_weight`
//   d_output    [query tokens, heads · d_v]
KERNEL(attention_backward_queries, TILE_THREADS, 3 + BF16, Element* d_queries, float* bias_sums,
       float* statistics, Element* d_output, Attention inputs) {
    __shared__ Shared shared;
    int query = inputs.tile_start();
    int visible_keys = inputs.visible_keys();
    if (query >= inputs.query_count()) {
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
    if (blockIdx.z == 0 && own_column() == 0 && query + own_row() < inputs.query_count()) {
        float* own_statistics = statistics + inputs.statistics_offset(query + own_row());
        own_statistics[0] = softmax.log_sum_exp();
        own_statistics[1] = softmax.mean();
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
    write_slice_sums(bias_sums, shared, inputs.query_count() - query, inputs.heads, inputs.d_k);
}

// Writes `d_keys = d_scoresᵀ · queries` and `d_values = dropout(weights)ᵀ · d_output`. A block owns
// a tile of keys.
//
//   d_keys_values  [key tokens, heads · (d_k + d_v)]
//   bias_sums      [blocks along x, heads · d_v] or null: each block's sums of `d_values`
//   statistics     [query tokens, heads, 2], from `attention_backward_queries`
//   d_output       [query tokens, heads · d_v]
KERNEL(attention_backward_keys, TILE_THREADS, 3 + BF16, Element* d_keys_values, float* bias_sums,
       const float* statistics, Element* d_output, Attention inputs) {
    __shared__ Shared shared;
    int key = inputs.tile_start();
    if (key >= inputs.key_count()) {
        write_slice_sums(bias_sums, shared, 0, inputs.heads, inputs.d_v);
        return;
    }

    WeightedSums d_keys;
    WeightedSums d_values;
    int first_query = inputs.causal ? key : 0;
    for (int query = first_query; query < inputs.query_count(); query += TILE) {
        Statistics softmax = inputs.own_statistics(statistics, query);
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
    write_slice_sums(bias_sums, shared, inputs.key_count() - key, inputs.heads, inputs.d_v);
}
