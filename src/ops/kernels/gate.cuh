// The gate of a gated feed-forward block: `activation(first half) · second half` of each row.
//
// In both kernels `inputs` is [rows, 2 · width], and `bias` is [2 · width] or null.

// This thread's values of both halves of one row, with their bias.
struct Halves {
    Eight first;
    Eight second;
};

// Returns the offset of this thread's values in the first half of one row of the inputs.
DEVICE Long offset_in_halves(const Patch& patch, int r) {
    return Long(patch.row(r)) * 2 * patch.width + patch.column();
}

DEVICE Halves load_halves(const Patch& patch, int r, const Element* inputs, const float* bias) {
    const Element* own = inputs + offset_in_halves(patch, r);
    Halves halves = {load(own, patch.count(r)), load(own + patch.width, patch.count(r))};
    if (bias) {
        add_to(halves.first, patch.load_columns(bias));
        add_to(halves.second, patch.load_columns(bias + patch.width));
    }
    return halves;
}

// Writes the gated values with dropout to `output`, which is [rows, width].
KERNEL(gate, THREADS, 2, Element* output, const Element* inputs, const float* bias, int rows,
       int width, int activation, Dropout dropout) {
    Patch patch = patch_of_block(rows, width);
    for (int r = 0; r < WARP_ROWS; r++) {
        Halves halves = load_halves(patch, r, inputs, bias);
        Eight value = mask(dropout, patch.clamped_row(r), patch.column());
        EACH(i) {
            value.at[i] *= activation_of(activation, halves.first.at[i]) * halves.second.at[i];
        }
        store(output + patch.offset(r), patch.count(r), value);
    }
}

// Writes the gradient of the inputs, and sums each half of it for the gradient of the bias.
//
// `d_output` is [rows, width]. Both sums are [rows / PATCH_ROWS, width], or both are null.
KERNEL(gate_backward, THREADS, 2, Element* d_inputs, float* first_sums, float* second_sums,
       const Element* d_output, const Element* inputs, const float* bias, int rows, int width,
       int activation, Dropout dropout) {
    Patch patch = patch_of_block(rows, width);
    Halves sums = {};
    for (int r = 0; r < WARP_ROWS; r++) {
        Eight gradient = load(d_output + patch.offset(r), patch.count(r));
        Halves halves = load_halves(patch, r, inputs, bias);
        multiply_by(gradient, mask(dropout, patch.clamped_row(r), patch.column()));
        Halves d_halves;
        EACH(i) {
            float first = halves.first.at[i];
            float d_activated = gradient.at[i] * halves.second.at[i];
            d_halves.first.at[i] = through_activation(activation, first, d_activated);
            d_halves.second.at[i] = gradient.at[i] * activation_of(activation, first);
        }
        Element* own = d_inputs + offset_in_halves(patch, r);
        store(own, patch.count(r), d_halves.first);
        store(own + width, patch.count(r), d_halves.second);
        add_to(sums.first, d_halves.first);
        add_to(sums.second, d_halves.second);
    }
    if (first_sums) {
        patch.write_column_sums(first_sums, sums.first);
        patch.write_column_sums(second_sums, sums.second);
    }
}
