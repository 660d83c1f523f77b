// The matmuls of `flash_attention.cuh`, on tiles of 16 tokens that one warp keeps in its registers.
//
// Four neighbouring lanes, a *quad*, share two rows of a tile: quad `q` has the rows `q` and `q + 8`.
// Every function here must be called by the whole warp.

// The tokens of a tile. It must equal its namesake in `flash_attention.rs`.
constexpr int FLASH_TILE = 16;
constexpr int QUAD_LANES = 4;

DEVICE int quad() { return lane() / QUAD_LANES; }

// A loop over this lane's two rows of a tile.
#define EACH_HALF(half) EACH_BELOW(half, 2)

DEVICE int row_of_half(int half) { return quad() + 8 * half; }

// Scores, weights and their gradients are [16, 16], and each lane has an `Eight` of them. These say
// where its value `i` lies.
DEVICE int half_of_score(int i) { return i / 2 % 2; }
DEVICE int row_of_score(int i) { return row_of_half(half_of_score(i)); }
DEVICE int column_of_score(int i) { return i / 4 * 8 + lane() % QUAD_LANES * 2 + i % 2; }

// Returns the first column of one of this lane's pairs of a head's row.
//
// A tensor core gives a lane one pair of every eight columns. But the order of the columns changes
// no dot product, and a weighted sum keeps it. So a lane takes four neighbouring pairs, which it
// loads and stores as one word, and no shared memory is needed to sort them.
DEVICE int column_of_pair(int pair) {
    return pair / 4 * 32 + lane() % QUAD_LANES * 8 + pair % 4 * 2;
}

// A lane's share of one row of a head.
template <int WIDTH> struct RowShare {
    static constexpr int PAIRS = WIDTH / 2 / QUAD_LANES;
    static constexpr int WORDS = PAIRS / 4;
    unsigned pairs[PAIRS];

    // Reads and rounds a row. A null one gives zeros.
    template <class T> static DEVICE RowShare of(const T* row, bool exists = true) {
        RowShare share;
        EACH_BELOW(word, WORDS) {
            Fetched<Element> fetched = rounded(fetch(row + column_of_pair(4 * word), 8 * exists));
            memcpy(&share.pairs[4 * word], fetched.words, sizeof fetched.words);
        }
        return share;
    }

    DEVICE void write(Element* row) const {
        EACH_BELOW(word, WORDS) {
            Fetched<Element> fetched;
            memcpy(fetched.words, &pairs[4 * word], sizeof fetched.words);
            put_whole(row + column_of_pair(4 * word), fetched);
        }
    }

    static DEVICE Fetched<Element> rounded(const Fetched<Element>& values) { return values; }

    static DEVICE Fetched<Element> rounded(const Fetched<float>& values) {
        return narrow<Element>(widen(values));
    }
};

// [16, WIDTH] of one head.
template <int WIDTH> struct RowTile {
    static constexpr int PAIRS = RowShare<WIDTH>::PAIRS;
    RowShare<WIDTH> halves[2];

    // Reads the rows from `first` on. Beyond the sentence it repeats the last row, so the caller must
    // give those rows weights of zero.
    static DEVICE RowTile of(const HeadView& view, int first) {
        RowTile tile;
        EACH_HALF(half) {
            int row = min(first + row_of_half(half), view.rows - 1);
            tile.halves[half] = RowShare<WIDTH>::of(view.first + unsigned(row * view.stride));
        }
        return tile;
    }

    // Writes the rows from `first` on, as far as the sentence goes.
    DEVICE void write(const HeadView& view, int first) const {
        EACH_HALF(half) {
            int row = first + row_of_half(half);
            if (row < view.rows) {
                halves[half].write(view.first + unsigned(row * view.stride));
            }
        }
    }

    // Returns the tile with `bias` added to each row.
    DEVICE RowTile plus(const RowShare<WIDTH>& bias) const {
        RowTile sum;
        EACH_HALF(half) {
            EACH_BELOW(pair, PAIRS) {
                sum.halves[half].pairs[pair] = add_pairs(halves[half].pairs[pair], bias.pairs[pair]);
            }
        }
        return sum;
    }

    // Adds `weights · rows` to `sums`, for the eight columns of which each quad has one `pair`.
    DEVICE void add_weighted(float* sums, const unsigned (&weights)[4], int pair) const {
        unsigned upper = transpose_pairs(halves[0].pairs[pair]);
        unsigned lower = transpose_pairs(halves[1].pairs[pair]);
        multiply_add(sums, weights, {upper, lower});
    }
};

// Returns this lane's eight values of `left · rightᵀ`.
template <int WIDTH>
DEVICE Eight dot_products(const RowTile<WIDTH>& left, const RowTile<WIDTH>& right) {
    Eight products = {};
    EACH_BELOW(step, RowTile<WIDTH>::PAIRS / 2) {
        const unsigned* upper = &left.halves[0].pairs[2 * step];
        const unsigned* lower = &left.halves[1].pairs[2 * step];
        EACH_HALF(half) {
            const unsigned* other = &right.halves[half].pairs[2 * step];
            multiply_add(&products.at[4 * half], {upper[0], lower[0], upper[1], lower[1]},
                         {other[0], other[1]});
        }
    }
    return products;
}

// Accumulates weighted sums of rows, [16, WIDTH], in f32.
template <int WIDTH> struct TileSums {
    static constexpr int PAIRS = RowShare<WIDTH>::PAIRS;
    // For each pair of columns, the sums of the upper row and then those of the lower.
    float sums[PAIRS][4] = {};

    // Adds `weights · rows`.
    DEVICE void add(const Eight& weights, const RowTile<WIDTH>& rows) {
        unsigned rounded[4];
        memcpy(rounded, narrow<Element>(weights).words, sizeof rounded);
        EACH_BELOW(pair, PAIRS) {
            rows.add_weighted(sums[pair], rounded, pair);
        }
    }

    DEVICE void scale_row(int half, float factor) {
        EACH_BELOW(pair, PAIRS) {
            sums[pair][2 * half] *= factor;
            sums[pair][2 * half + 1] *= factor;
        }
    }

    DEVICE RowTile<WIDTH> rounded() const {
        RowTile<WIDTH> tile;
        EACH_HALF(half) {
            EACH_BELOW(pair, PAIRS) {
                const float* own = &sums[pair][2 * half];
                tile.halves[half].pairs[pair] = pair_of(own[0], own[1]);
            }
        }
        return tile;
    }
};

// Sums tiles over their rows, for the gradient of a bias.
//
// A tensor core does that too. The weights for pair `p` are ones in row `p` and zeros elsewhere, so
// quad `p` ends up with the sums of that pair.
template <int WIDTH> struct BiasSums {
    static constexpr int PAIRS = RowShare<WIDTH>::PAIRS;
    float sums[4] = {};

    DEVICE void add(const RowTile<WIDTH>& rows) {
        EACH_BELOW(pair, PAIRS) {
            unsigned weight = quad() == pair ? pair_of(1.0f, 1.0f) : 0;
            rows.add_weighted(sums, {weight, 0, weight, 0}, pair);
        }
    }

    // Writes the `WIDTH` sums.
    DEVICE void write(float* to) const {
        if (quad() < PAIRS) {
            to[column_of_pair(quad())] = sums[0];
            to[column_of_pair(quad()) + 1] = sums[1];
        }
    }
};
