// Attention within packed sentences. The grid is (sentences × tiles, heads, slices of a head's columns).
//
// Weights are never stored. The backward pass recomputes them twice, once for the owners of the queries and once for
// the owners of the keys, which is the price of having no atomics.
#include "attention_tiles.cuh"

struct Attention {
    Element *queries, *keys_values;
    // The first row of each sentence, and the end of the last.
    const int *query_starts, *key_starts;
    int heads, d_k, d_v, causal, tiles;
    float scale;
    Dropout dropout;

    DEVICE int sentence() const { return blockIdx.x / tiles; }
    // The position of the block's first token.
    DEVICE int first() const { return blockIdx.x % tiles * TILE; }

    DEVICE Rows head_of(Element* matrix, const int* starts, int stride, int offset, int columns) const {
        int start = starts[sentence()];
        return {matrix + Long(start) * stride + offset + blockIdx.y * columns, starts[sentence() + 1] - start, columns,
                stride};
    }
    DEVICE Rows by_query(Element* matrix, int columns) const {
        return head_of(matrix, query_starts, heads * columns, 0, columns);
    }
    DEVICE Rows keys_in(Element* matrix) const { return head_of(matrix, key_starts, heads * (d_k + d_v), 0, d_k); }
    DEVICE Rows values_in(Element* matrix) const {
        return head_of(matrix, key_starts, heads * (d_k + d_v), heads * d_k, d_v);
    }

    DEVICE int query_count() const { return query_starts[sentence() + 1] - query_starts[sentence()]; }
    DEVICE int key_count() const { return key_starts[sentence() + 1] - key_starts[sentence()]; }
    DEVICE int keys_seen() const { return causal ? min(key_count(), first() + TILE) : key_count(); }

    // Where a query's two statistics lie.
    DEVICE Long statistics_of(int query) const {
        return 2 * (Long(query_starts[sentence()] + query) * heads + blockIdx.y);
    }

    // For the tile at `query` and `key`. What a query cannot see is -∞.
    DEVICE Eight scores(Shared& shared, int query, int key) const {
        Eight scores = dot_products(shared, by_query(queries, d_k).from(query), keys_in(keys_values).from(key));
        int seen = causal ? min(key_count(), query + own_row() + 1) : key_count();
        EACH(i) scores.at[i] = key + own_column() + i < seen ? scores.at[i] * scale : -INFINITY;
        return scores;
    }

    // Of a tile's weights, or of their gradients.
    DEVICE Eight dropped(Eight values, int query, int key) const {
        if (dropout.threshold == 0 || query + own_row() >= query_count()) return values;
        Long row = query_starts[sentence()] + query + own_row();
        Eight factors = mask(dropout, row, blockIdx.y << 16 | (key + own_column()));
        EACH(i) values.at[i] *= factors.at[i];
        return values;
    }

    DEVICE Eight d_weights(Shared& shared, Element* d_output, int query, int key) const {
        Rows d_context = by_query(d_output, d_v).from(query);
        return dropped(dot_products(shared, d_context, values_in(keys_values).from(key)), query, key);
    }

    DEVICE Eight d_scores(const Eight& weights, Eight d_weights, float mean) const {
        EACH(i) d_weights.at[i] = weights.at[i] * (d_weights.at[i] - mean) * scale;
        return d_weights;
    }
};

// A row's softmax so far, and the mean of some values under it.
struct Softmax {
    float largest = -INFINITY, sum = 0.0f, weighted = 0.0f;

    DEVICE void take(const Eight& scores, const Eight& values) {
        float peak = largest, terms = 0.0f, products = 0.0f;
        EACH(i) peak = fmaxf(peak, scores.at[i]);
        peak = across_lanes<4>(peak, Max());
        EACH(i) {
            float term = __expf(scores.at[i] - peak);
            terms += term;
            products += term * values.at[i];
        }
        float shrink = __expf(largest - peak);
        sum = sum * shrink + across_lanes<4>(terms, Add());
        weighted = weighted * shrink + across_lanes<4>(products, Add());
        largest = peak;
    }

    DEVICE float log_sum() const { return largest + logf(sum); }
    DEVICE float mean() const { return weighted / sum; }
};

DEVICE Eight weights_of(Eight scores, float log_sum) {
    EACH(i) scores.at[i] = __expf(scores.at[i] - log_sum);
    return scores;
}

// Tensor cores' sums cannot be rescaled by row, so the denominators come first. Most sentences are one tile, and
// keep their scores from that pass.
KERNEL(attention, TILE_THREADS, Element* output, Attention job) {
    __shared__ Shared shared;
    int query = job.first(), seen = job.keys_seen();
    if (query >= job.query_count()) return;
    Softmax softmax;
    Eight scores = {};
    for (int key = 0; key < seen; key += TILE) softmax.take(scores = job.scores(shared, query, key), Eight{});
    Blend context;
    for (int key = 0; key < seen; key += TILE) {
        if (seen > TILE) scores = job.scores(shared, query, key);
        Eight weights = job.dropped(weights_of(scores, softmax.log_sum()), query, key);
        context.add<false>(shared, weights, job.values_in(job.keys_values).from(key));
    }
    context.write(shared, job.by_query(output, job.d_v).from(query));
}

// Also leaves, for each query and head, the softmax's log-denominator and its mean of the weights' gradients.
KERNEL(attention_backward_queries, TILE_THREADS, Element* d_queries, float* statistics, Element* d_output,
       Attention job) {
    __shared__ Shared shared;
    int query = job.first(), seen = job.keys_seen();
    if (query >= job.query_count()) return;
    Softmax softmax;
    Eight scores = {}, d_weights = {};
    for (int key = 0; key < seen; key += TILE) {
        scores = job.scores(shared, query, key);
        d_weights = job.d_weights(shared, d_output, query, key);
        softmax.take(scores, d_weights);
    }
    if (blockIdx.z == 0 && own_column() == 0 && query + own_row() < job.query_count()) {
        float* own = statistics + job.statistics_of(query + own_row());
        own[0] = softmax.log_sum(), own[1] = softmax.mean();
    }
    Blend gradient;
    for (int key = 0; key < seen; key += TILE) {
        if (seen > TILE) {
            scores = job.scores(shared, query, key);
            d_weights = job.d_weights(shared, d_output, query, key);
        }
        Eight d_scores = job.d_scores(weights_of(scores, softmax.log_sum()), d_weights, softmax.mean());
        gradient.add<false>(shared, d_scores, job.keys_in(job.keys_values).from(key));
    }
    gradient.write(shared, job.by_query(d_queries, job.d_k).from(query));
}

KERNEL(attention_backward_keys, TILE_THREADS, Element* d_keys_values, const float* statistics, Element* d_output,
       Attention job) {
    __shared__ Shared shared;
    int key = job.first();
    if (key >= job.key_count()) return;
    Blend d_keys, d_values;
    for (int query = job.causal ? key : 0; query < job.query_count(); query += TILE) {
        // Rows beyond the sentence get weights of zero.
        float log_sum = INFINITY, mean = 0.0f;
        if (query + own_row() < job.query_count()) {
            const float* own = statistics + job.statistics_of(query + own_row());
            log_sum = own[0], mean = own[1];
        }
        Eight weights = weights_of(job.scores(shared, query, key), log_sum);
        d_values.add<true>(shared, job.dropped(weights, query, key), job.by_query(d_output, job.d_v).from(query));
        Eight d_scores = job.d_scores(weights, job.d_weights(shared, d_output, query, key), mean);
        d_keys.add<true>(shared, d_scores, job.by_query(job.queries, job.d_k).from(query));
    }
    d_keys.write(shared, job.keys_in(d_keys_values).from(key));
    d_values.write(shared, job.values_in(d_keys_values).from(key));
}
