// The inputs of an attention, and where one head of one sentence lies in them.

// What the backward pass knows of one query's softmax over all its keys.
struct __align__(8) Statistics {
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

    DEVICE float at(int distance, int head, int heads) const {
        return table[bucket(distance) * heads + head];
    }
};

// The inputs of an attention, which all its kernels share.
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
    int sentences;
    int heads;
    int d_k;
    int d_v;
    // Whether a query sees only the keys up to its own position.
    int causal;
    // The factor on every score.
    float scale;
    // The dropout of the weights.
    Dropout dropout;
    PositionBias position_bias;
};

// One head's part of one sentence in global memory: [rows, columns], within a wider matrix.
struct HeadView {
    Element* first;
    int rows;
    int columns;
    int stride;
    // [columns]: what has yet to be added to every row. It may be null.
    const float* bias = nullptr;

    // Returns the view without the rows before `row`.
    DEVICE HeadView from(int row) const {
        return {first + Long(row) * stride, rows - row, columns, stride, bias};
    }

    DEVICE Element* address(int row, int column) const {
        return first + Long(row) * stride + column;
    }

    // Returns how many values the row has from `column` on. Outside the view that is not positive,
    // so `load` gives zeros there and `store` writes nothing.
    DEVICE int remaining(int row, int column) const { return row < rows ? columns - column : 0; }
};

// One head of one sentence.
struct AttentionHead : Attention {
    int sentence;
    int head;
    // The rows at which the sentence begins, and how many it has.
    int first_query;
    int first_key;
    int query_count;
    int key_count;

    // A sentence beyond the last has no tokens.
    DEVICE AttentionHead(const Attention& attention, int sentence, int head)
        : Attention(attention), sentence(sentence), head(head) {
        int own = min(sentence, sentences);
        int next = min(sentence + 1, sentences);
        first_query = query_starts[own];
        first_key = key_starts[own];
        query_count = query_starts[next] - first_query;
        key_count = key_starts[next] - first_key;
    }

    // Returns how many keys the last query before the position `end` sees.
    DEVICE int keys_seen_before(int end) const { return causal ? min(key_count, end) : key_count; }

    // Views this head in the queries or in their gradient.
    DEVICE HeadView queries_in(Element* matrix) const {
        Element* first = matrix + Long(first_query) * query_stride + head * d_k;
        return {first, query_count, d_k, query_stride};
    }

    // Views this head in the attention's output or in its gradient.
    DEVICE HeadView context_in(Element* matrix) const {
        int stride = heads * d_v;
        Element* first = matrix + Long(first_query) * stride + head * d_v;
        return {first, query_count, d_v, stride};
    }

    // Views this head's keys in `keys_values` or in their gradient.
    DEVICE HeadView keys_in(Element* matrix) const {
        Element* first = matrix + Long(first_key) * key_stride + head * d_k;
        return {first, key_count, d_k, key_stride};
    }

    // Views this head's values in `keys_values` or in their gradient.
    DEVICE HeadView values_in(Element* matrix) const {
        Element* first = matrix + Long(first_key) * key_stride + heads * d_k + head * d_v;
        return {first, key_count, d_v, key_stride};
    }

    // Views this head's queries, with their bias.
    DEVICE HeadView biased_queries() const {
        HeadView view = queries_in(queries);
        view.bias = query_bias ? query_bias + head * d_k : nullptr;
        return view;
    }

    // Views this head's values, with their bias.
    DEVICE HeadView biased_values() const {
        HeadView view = values_in(keys_values);
        view.bias = value_bias ? value_bias + head * d_v : nullptr;
        return view;
    }

    // Returns the column of the dropout mask for a key's weight, as in `dropout.rs`.
    DEVICE int mask_column(int key) const { return head << 16 | key; }

    // Writes a query's statistics to [query tokens, heads], unless it lies beyond the sentence.
    DEVICE void write_statistics(Statistics* statistics, int query, Statistics own) const {
        if (query < query_count) {
            statistics[Long(first_query + query) * heads + head] = own;
        }
    }

    // A query beyond the sentence gets an infinite denominator, and so weights of zero.
    DEVICE Statistics read_statistics(const Statistics* statistics, int query) const {
        if (query >= query_count) {
            return {INFINITY, 0.0f};
        }
        return statistics[Long(first_query + query) * heads + head];
    }
};
