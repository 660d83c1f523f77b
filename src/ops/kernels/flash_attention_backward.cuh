// The backward pass of `flash_attention.cuh`.
//
// Without atomics, each gradient needs a warp that owns its rows. So the warps of a head first take
// its queries and then its keys, and compute the weights again for each. The second round finds its
// inputs in the cache.

// What the backward pass reads and writes, besides the attention's inputs.
struct FlashGradients {
    // These have the shapes of the inputs.
    Element* d_queries;
    Element* d_keys_values;
    // Both are [sentences · warps_per_head, heads · WIDTH], or null: each warp's sums of `d_queries`
    // and of `d_values`.
    float* query_bias_sums;
    float* value_bias_sums;
    // [query tokens, heads]: the first round writes them for the second.
    Statistics* statistics;
    // [query tokens, heads · WIDTH]
    Element* d_output;
};

// A tile of queries, with the gradient of their context.
template <int WIDTH> struct QueryTile {
    int first;
    RowTile<WIDTH> queries;
    RowTile<WIDTH> d_context;

    DEVICE QueryTile(const FlashHead<WIDTH>& head, Element* d_output, int query,
                     const RowShare<WIDTH>& shift)
        : first(query), queries(head.query_tile(query, shift)),
          d_context(RowTile<WIDTH>::of(head.context_in(d_output), query)) {}
};

// Finds the statistics of this lane's two queries, in a pass over their keys.
template <int WIDTH>
DEVICE void find_statistics(Statistics (&found)[2], const FlashHead<WIDTH>& head,
                            const QueryTile<WIDTH>& own, const RowShare<WIDTH>& value_shift) {
    RunningSoftmax softmax;
    float weighted_sums[2] = {};
    for (int key = 0; key < head.keys_seen_before(own.first + FLASH_TILE); key += FLASH_TILE) {
        RowTile<WIDTH> keys = head.key_tile(key);
        RowTile<WIDTH> values = head.value_tile(key, value_shift);
        ScoreTile tile = {own.first, key};
        Eight products = dot_products(own.queries, keys);
        Eight d_dropped = dot_products(own.d_context, values);
        Eight terms = softmax.add(head.scores(products, tile));
        Eight d_weights = head.with_dropout(d_dropped, tile);
        EACH_HALF(half) {
            weighted_sums[half] *= softmax.rescales[half];
        }
        EACH(i) {
            weighted_sums[half_of_score(i)] += terms.at[i] * d_weights.at[i];
        }
    }
    EACH_HALF(half) {
        float sum = softmax.sum(half);
        float weighted_sum = across_lanes<QUAD_LANES>(weighted_sums[half], Add());
        bool is_in_sentence = own.first + row_of_half(half) < head.query_count;
        found[half].log_sum_exp = is_in_sentence ? softmax.largest[half] + logf(sum) : INFINITY;
        found[half].mean = __fdividef(weighted_sum, sum);
    }
}

// Writes `d_queries = d_products · keys` and the statistics, for this warp's tiles of queries.
template <int WIDTH>
DEVICE void flash_backward_queries(const FlashGradients& gradients, const FlashHead<WIDTH>& head) {
    BiasSums<WIDTH> bias_sums;
    RowShare<WIDTH> value_shift = head.value_shift();
    for (int query = head.first_position; query < head.query_count; query += head.position_step) {
        QueryTile<WIDTH> own(head, gradients.d_output, query, head.query_shift());
        Statistics softmaxes[2];
        find_statistics(softmaxes, head, own, value_shift);
        if (lane() % QUAD_LANES == 0) {
            EACH_HALF(half) {
                int position = query + row_of_half(half);
                head.write_statistics(gradients.statistics, position, softmaxes[half]);
            }
        }

        TileSums<WIDTH> d_queries;
        for (int key = 0; key < head.keys_seen_before(query + FLASH_TILE); key += FLASH_TILE) {
            RowTile<WIDTH> keys = head.key_tile(key);
            RowTile<WIDTH> values = head.value_tile(key, value_shift);
            ScoreTile tile = {query, key};
            Eight products = dot_products(own.queries, keys);
            Eight d_dropped = dot_products(own.d_context, values);
            Eight scores = head.scores(products, tile);
            Eight d_weights = head.with_dropout(d_dropped, tile);
            Eight d_products;
            EACH(i) {
                Statistics softmax = softmaxes[half_of_score(i)];
                float weight = exponential(scores.at[i] - softmax.log_sum_exp);
                d_products.at[i] = head.d_product(weight, d_weights.at[i], softmax);
            }
            d_queries.add(d_products, keys);
        }
        RowTile<WIDTH> rounded = d_queries.rounded();
        rounded.write(head.queries_in(gradients.d_queries), query);
        bias_sums.add(rounded);
    }
    head.write_bias_sums(gradients.query_bias_sums, bias_sums);
}

// Writes `d_keys = d_productsᵀ · queries` and `d_values = dropout(weights)ᵀ · d_output`, for this
// warp's tiles of keys.
template <int WIDTH>
DEVICE void flash_backward_keys(const FlashGradients& gradients, const FlashHead<WIDTH>& head) {
    BiasSums<WIDTH> bias_sums;
    RowShare<WIDTH> query_shift = head.query_shift();
    for (int key = head.first_position; key < head.key_count; key += head.position_step) {
        RowTile<WIDTH> keys = head.key_tile(key);
        RowTile<WIDTH> values = head.value_tile(key, head.value_shift());
        TileSums<WIDTH> d_keys;
        TileSums<WIDTH> d_values;
        for (int query = head.causal ? key : 0; query < head.query_count; query += FLASH_TILE) {
            QueryTile<WIDTH> other(head, gradients.d_output, query, query_shift);
            ScoreTile tile = {query, key, true};
            Statistics softmaxes[8];
            EACH(i) {
                softmaxes[i] = head.read_statistics(gradients.statistics, tile.query(i));
            }
            Eight products = dot_products(keys, other.queries);
            Eight d_dropped = dot_products(values, other.d_context);
            Eight scores = head.scores(products, tile);
            Eight d_weights = head.with_dropout(d_dropped, tile);
            Eight weights;
            Eight d_products;
            EACH(i) {
                weights.at[i] = exponential(scores.at[i] - softmaxes[i].log_sum_exp);
                d_products.at[i] = head.d_product(weights.at[i], d_weights.at[i], softmaxes[i]);
            }
            d_keys.add(d_products, other.queries);
            d_values.add(head.with_dropout(weights, tile), other.d_context);
        }
        d_keys.rounded().write(head.keys_in(gradients.d_keys_values), key);
        RowTile<WIDTH> rounded = d_values.rounded();
        rounded.write(head.values_in(gradients.d_keys_values), key);
        bias_sums.add(rounded);
    }
    head.write_bias_sums(gradients.value_bias_sums, bias_sums);
}

template <int WIDTH>
DEVICE void flash_backward(const FlashGradients& gradients, const FlashHead<WIDTH>& head) {
    flash_backward_queries(gradients, head);
    // A key needs the statistics of all queries, of which the head's other warps have written some.
    __syncthreads();
    flash_backward_keys(gradients, head);
}

// The grid is that of the forward pass.
KERNEL(flash_attention_backward_32, FLASH_THREADS, 4, FlashGradients gradients, Attention attention,
       int warps_per_head) {
    flash_backward(gradients, FlashHead<32>(attention, warps_per_head));
}

KERNEL(flash_attention_backward_64, FLASH_THREADS, 2, FlashGradients gradients, Attention attention,
       int warps_per_head) {
    flash_backward(gradients, FlashHead<64>(attention, warps_per_head));
}
