// Dropout masks, which are hashes and so are never stored.
//
// This is the same integer arithmetic as in `dropout.rs`, so every device drops the same values.

// Dropout at one site of the network, in one update. If it drops nothing, `mask` reads no table.
struct Dropout {
    // [tokens]: the index of each token's sentence in the whole update.
    const unsigned* sentence_indices;
    // [tokens]: each token's position in its sentence.
    const unsigned* positions;
    // The two halves of a hash of the seed, the update and the site.
    unsigned key_low;
    unsigned key_high;
    // A value is dropped if its hash is below this, which is `rate · 2^32`.
    unsigned threshold;
    // The factor on the values that are kept. It is `1 / (1 - rate)`, which preserves the mean.
    float scale;
};

// 2^32 divided by the golden ratio. Its multiples spread neighbouring columns far apart.
constexpr unsigned GOLDEN_RATIO = 0x9e3779b9u;

// Scrambles 32 bits with the finaliser of MurmurHash3.
DEVICE unsigned mix(unsigned bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16);
}

// Returns the hash of a row, from which those of its values are made.
DEVICE unsigned row_key(const Dropout& dropout, Long row) {
    unsigned position_hash = mix(dropout.key_low ^ dropout.positions[row]);
    return mix(position_hash ^ dropout.key_high ^ mix(dropout.sentence_indices[row]));
}

// Returns the factor of one value of a row: zero if it is dropped, and else the scale.
DEVICE float mask_at(const Dropout& dropout, unsigned key, int column) {
    unsigned hash = mix(key + unsigned(column) * GOLDEN_RATIO);
    return hash >= dropout.threshold ? dropout.scale : 0.0f;
}

// Returns the factors of the eight columns from `column` on.
DEVICE Eight mask(const Dropout& dropout, Long row, int column) {
    if (dropout.threshold == 0) {
        float all = dropout.scale;
        return {{all, all, all, all, all, all, all, all}};
    }
    unsigned key = row_key(dropout, row);
    Eight factors;
    EACH(i) {
        factors.at[i] = mask_at(dropout, key, column + i);
    }
    return factors;
}
