// The twin of `dropout.rs`: the same bits give the same masks on every device.
struct Dropout {
    const unsigned *places, *positions;
    unsigned key_low, key_high, threshold;
    float scale;
};

DEVICE unsigned mix(unsigned bits) {
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16);
}

// For the eight columns from `column` on: zero where one is dropped, else the scale that keeps the mean.
DEVICE Eight mask(const Dropout& dropout, Long row, int column) {
    unsigned key = mix(mix(dropout.key_low ^ dropout.positions[row]) ^ dropout.key_high ^ mix(dropout.places[row]));
    Eight factors;
    EACH(i) factors.at[i] = mix(key + unsigned(column + i) * 0x9e3779b9u) >= dropout.threshold ? dropout.scale : 0.0f;
    return factors;
}
