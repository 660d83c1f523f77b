// Attention within packed sentences in bf16, for heads whose keys and values are 32 or 64 wide.
//
// This is FlashAttention (Dao, 2023), arranged for sentences of a few dozen tokens. A warp works
// alone on tiles of 16 tokens, which go straight from global memory into its registers. One, two or
// four neighbouring warps share a head of a sentence, and take its tiles in turn.
#include "register_tiles.cuh"

// These must equal their namesakes in `flash_attention.rs`.
constexpr int FLASH_WARPS = 4;
constexpr int FLASH_THREADS = FLASH_WARPS * WARP_SIZE;

// It stands for -∞ as the largest of no scores, since ∞ - ∞ would be NaN.
constexpr float LOWEST_SCORE = -1e30f;

// Where a tile of scores lies in its sentence. Its rows are queries, or keys if it is `transposed`.
struct ScoreTile {
    int first_query;
    int first_key;
    bool transposed = false;

    // These return the positions that this lane's value `i` belongs to.
    DEVICE int query(int i) const {
        return first_query + (transposed ? column_of_score(i) : row_of_score(i));
    }
    DEVICE int key(int i) const {
        return first_key + (transposed ? row_of_score(i) : column_of_score(i));
    }
};

// The shuffle changes no value. It tells the compiler that all lanes agree, so that whatever follows
// from the index is kept once for the warp, and not in each lane's registers.
DEVICE int warp_in_grid() { return blockIdx.x * FLASH_WARPS + __shfl_sync(WHOLE_WARP, warp(), 0); }

// The head that a warp works on, and the warp's share of its tiles.
template <int WIDTH> struct FlashHead : AttentionHead {
    // The position of this warp's first tile, and the distance to its next.
    int first_position;
    int position_step;

    DEVICE FlashHead(const Attention& attention, int warps_per_head)
        : AttentionHead(attention, warp_in_grid() / warps_per_head / attention.heads,
                        warp_in_grid() / warps_per_head % attention.heads),
          first_position(warp_in_grid() % warps_per_head * FLASH_TILE),
          position_step(warps_per_head * FLASH_TILE) {}

    // These return the biases that have yet to be added, rounded to bf16 as the rows are.
    DEVICE RowShare<WIDTH> query_shift() const {
        return RowShare<WIDTH>::of(biased_queries().bias, query_bias != nullptr);
    }
    DEVICE RowShare<WIDTH> value_shift() const {
        return RowShare<WIDTH>::of(biased_values().bias, value_bias != nullptr);
    }

    DEVICE RowTile<WIDTH> query_tile(int query, const RowShare<WIDTH>& shift) const {
        return RowTile<WIDTH>::of(queries_in(queries), query).plus(shift);
    }

    DEVICE RowTile<WIDTH> key_tile(int key) const {
        return RowTile<WIDTH>::of(keys_in(keys_values), key);
    }

    DEVICE RowTile<WIDTH> value_tile(int key, const RowShare<WIDTH>& shift) const {
        return RowTile<WIDTH>::of(values_in(keys_values), key).plus(shift);
    }

    // Turns dot products into scores. A key that the query cannot see gets -∞, which becomes a weight
    // of zero.
    DEVICE Eight scores(Eight products, ScoreTile tile) const {
        EACH(i) {
            bool is_visible = tile.key(i) < keys_seen_before(tile.query(i) + 1);
            products.at[i] = is_visible ? products.at[i] * scale : -INFINITY;
        }
        if (position_bias.table) {
            EACH(i) {
                products.at[i] += position_bias.at(tile.key(i) - tile.query(i), head, heads);
            }
        }
        return products;
    }

    // Applies dropout to weights, or to their gradients.
    DEVICE Eight with_dropout(Eight values, ScoreTile tile) const {
        if (dropout.threshold == 0) {
            return values;
        }
        EACH(i) {
            unsigned key = row_key(dropout, first_query + min(tile.query(i), query_count - 1));
            values.at[i] *= mask_at(dropout, key, mask_column(tile.key(i)));
        }
        return values;
    }

    // Returns the gradient of a dot product, given its weight and that weight's gradient.
    DEVICE float d_product(float weight, float d_weight, Statistics softmax) const {
        return weight * (d_weight - softmax.mean) * scale;
    }

    // Writes this warp's sums for the gradient of a bias. `partial_sums` is
    // [sentences · warps_per_head, heads · WIDTH], or null.
    DEVICE void write_bias_sums(float* partial_sums, const BiasSums<WIDTH>& sums) const {
        if (partial_sums && sentence < sentences) {
            int row = (sentence * position_step + first_position) / FLASH_TILE;
            sums.write(partial_sums + (Long(row) * heads + head) * WIDTH);
        }
    }
};

// The softmax of a lane's two queries over the keys so far.
//
// The sums are relative to the largest score so far, so that no exponential can overflow.
struct RunningSoftmax {
    float largest[2] = {LOWEST_SCORE, LOWEST_SCORE};
    // The sums of `exp(score - largest)`, over this lane's keys alone.
    float own_sums[2] = {};
    // The factors by which the last tile has shrunk all earlier terms.
    float rescales[2];

    // Takes in a tile of scores, and returns `exp(score - largest)` for each.
    DEVICE Eight add(Eight scores) {
        float own_largest[2] = {largest[0], largest[1]};
        EACH(i) {
            own_largest[half_of_score(i)] = fmaxf(own_largest[half_of_score(i)], scores.at[i]);
        }
        EACH_HALF(half) {
            float new_largest = across_lanes<QUAD_LANES>(own_largest[half], Max());
            rescales[half] = exponential(largest[half] - new_largest);
            own_sums[half] *= rescales[half];
            largest[half] = new_largest;
        }
        EACH(i) {
            scores.at[i] = exponential(scores.at[i] - largest[half_of_score(i)]);
            own_sums[half_of_score(i)] += scores.at[i];
        }
        return scores;
    }

    DEVICE float sum(int half) const { return across_lanes<QUAD_LANES>(own_sums[half], Add()); }
};

// Writes `dropout(softmax(queries · keysᵀ · scale)) · values` for this warp's tiles of queries.
template <int WIDTH> DEVICE void flash_forward(Element* output, const FlashHead<WIDTH>& head) {
    RowShare<WIDTH> value_shift = head.value_shift();
    for (int query = head.first_position; query < head.query_count; query += head.position_step) {
        RowTile<WIDTH> queries = head.query_tile(query, head.query_shift());
        RunningSoftmax softmax;
        TileSums<WIDTH> context;
        for (int key = 0; key < head.keys_seen_before(query + FLASH_TILE); key += FLASH_TILE) {
            RowTile<WIDTH> keys = head.key_tile(key);
            RowTile<WIDTH> values = head.value_tile(key, value_shift);
            ScoreTile tile = {query, key};
            Eight terms = softmax.add(head.scores(dot_products(queries, keys), tile));
            EACH_HALF(half) {
                context.scale_row(half, softmax.rescales[half]);
            }
            context.add(head.with_dropout(terms, tile), values);
        }
        EACH_HALF(half) {
            context.scale_row(half, __fdividef(1.0f, softmax.sum(half)));
        }
        context.rounded().write(head.context_in(output), query);
    }
}

// `output` is [query tokens, heads · d_v]. The grid has `warps_per_head` warps for each head of each
// sentence.
KERNEL(flash_attention_32, FLASH_THREADS, 5, Element* output, Attention attention,
       int warps_per_head) {
    flash_forward(output, FlashHead<32>(attention, warps_per_head));
}

KERNEL(flash_attention_64, FLASH_THREADS, 4, Element* output, Attention attention,
       int warps_per_head) {
    flash_forward(output, FlashHead<64>(attention, warps_per_head));
}

#include "flash_attention_backward.cuh"
