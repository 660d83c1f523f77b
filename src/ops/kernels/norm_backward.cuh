// The backward pass of a layer norm, with the sums for the gradients of its gain and its bias.
//
// A block takes 32 whole rows, a patch at a time. It passes over them twice, and the second pass
// finds them in the cache.

// The arguments that both kernels share.
struct NormBackward {
    // [rows, width]: the gradient of the output, which becomes that of the norm's input.
    Element* gradient;
    // [rows, width]: the normalised values.
    Element* values;
    // [rows]
    const float* inverse_deviations;
    // [width]
    const float* gain;
    // Both are [rows / PATCH_ROWS, width]. An RMS norm has no bias, and null for its sums.
    float* gain_sums;
    float* bias_sums;
    int rows;
    int width;
};

// The norm undoes any shift or scaling of a row, so the gradient loses its parts in those two
// directions. These are their sizes, for each row of a warp. An RMS norm undoes no shift.
struct LostParts {
    float mean[WARP_ROWS];
    float slope[WARP_ROWS];
};

// Sums over the warp's rows. The whole warp must call it.
DEVICE LostParts find_lost_parts(const NormBackward& norm) {
    LostParts lost = {};
    for (int first_column = 0; first_column < norm.width; first_column += PATCH_COLUMNS) {
        Patch patch = {norm.rows, norm.width, first_column};
        Fetched<Element> gradients[WARP_ROWS];
        Fetched<Element> values[WARP_ROWS];
        patch.fetch_rows(gradients, norm.gradient);
        patch.fetch_rows(values, norm.values);
        Eight gains = patch.load_columns(norm.gain);
        EACH_ROW(r) {
            Eight gradient = widen(gradients[r]);
            Eight value = widen(values[r]);
            multiply_by(gradient, gains);
            EACH(i) {
                lost.mean[r] += gradient.at[i];
                lost.slope[r] += gradient.at[i] * value.at[i];
            }
        }
    }
    EACH_ROW(r) {
        lost.mean[r] = norm.bias_sums ? across_lanes(lost.mean[r], Add()) / norm.width : 0.0f;
        lost.slope[r] = across_lanes(lost.slope[r], Add()) / norm.width;
    }
    return lost;
}

// Turns the gradient of the output into that of the norm's input. With `HAS_BRANCH`, it also
// overwrites the normalised values with the branch's gradient, and sums that in `branch_sums`.
template <bool HAS_BRANCH>
DEVICE void norm_backward(const NormBackward& norm, float* branch_sums, const Dropout& dropout) {
    LostParts lost = find_lost_parts(norm);
    for (int first_column = 0; first_column < norm.width; first_column += PATCH_COLUMNS) {
        Patch patch = {norm.rows, norm.width, first_column};
        Eight gains = patch.load_columns(norm.gain);
        Eight d_gain = {};
        Eight d_bias = {};
        Eight d_branch_bias = {};
        EACH_ROW(r) {
            Eight gradient = load(norm.gradient + patch.offset(r), patch.count(r));
            Eight value = load(norm.values + patch.offset(r), patch.count(r));
            float inverse_deviation = norm.inverse_deviations[patch.clamped_row(r)];
            add_to(d_bias, gradient);
            EACH(i) {
                d_gain.at[i] += gradient.at[i] * value.at[i];
                float lost_part = lost.mean[r] + value.at[i] * lost.slope[r];
                gradient.at[i] = (gradient.at[i] * gains.at[i] - lost_part) * inverse_deviation;
            }
            store(norm.gradient + patch.offset(r), patch.count(r), gradient);
            if (HAS_BRANCH) {
                multiply_by(gradient, mask(dropout, patch.clamped_row(r), patch.column()));
                store(norm.values + patch.offset(r), patch.count(r), gradient);
                add_to(d_branch_bias, gradient);
            }
        }
        patch.write_column_sums(norm.gain_sums, d_gain);
        if (norm.bias_sums) {
            patch.write_column_sums(norm.bias_sums, d_bias);
        }
        if (HAS_BRANCH && branch_sums) {
            patch.write_column_sums(branch_sums, d_branch_bias);
        }
    }
}

// Turns the gradient of the output into that of the input.
KERNEL(layer_norm_backward, THREADS, 1 + BF16, NormBackward norm) {
    norm_backward<false>(norm, nullptr, Dropout{});
}

// Turns the gradient of the output into that of the residual, and overwrites the normalised values
// with that of the branch. `branch_sums` is [rows / PATCH_ROWS, width], or null.
KERNEL(add_norm_backward, THREADS, 1 + BF16, NormBackward norm, float* branch_sums,
       Dropout dropout) {
    norm_backward<true>(norm, branch_sums, dropout);
}
