// Each activation function and its derivative, and the kernels that apply them after a bias.

// The numbers are those of `Activation` in `src/activation.rs`.
enum Activation { NO_ACTIVATION = 0, RELU = 1, GELU = 2, GELU_TANH = 3, SILU = 4 };

// These must equal their namesakes in `src/activation.rs`.
constexpr float GELU_SLOPE = 1.595769f;
constexpr float GELU_CUBIC = 0.044715f;
constexpr float PEAK_DENSITY = 0.3989423f;

// The exact division would call a subroutine, whose registers every caller would have to spare.
DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + exponential(-x)); }

// Returns the normal distribution's cumulative function.
DEVICE float normal_cumulative(float x) { return 0.5f + 0.5f * erff(0.70710678f * x); }

// The tanh form of GELU is `x` times the sigmoid of this.
DEVICE float gelu_argument(float x) { return GELU_SLOPE * x * (1.0f + GELU_CUBIC * x * x); }

// Returns the activation of `x`. NaN must stay NaN, so that it reaches the loss.
DEVICE float activation_of(int activation, float x) {
    switch (activation) {
    case RELU:
        return x < 0.0f ? 0.0f : x;
    case GELU:
        return x * normal_cumulative(x);
    case GELU_TANH:
        return x * sigmoid(gelu_argument(x));
    case SILU:
        return x * sigmoid(x);
    default:
        return x;
    }
}

// Returns `gradient` times the activation's derivative at `x`.
DEVICE float through_activation(int activation, float x, float gradient) {
    switch (activation) {
    case RELU:
        return x > 0.0f ? gradient : 0.0f;
    case GELU:
        return gradient * (normal_cumulative(x) + x * PEAK_DENSITY * exponential(-0.5f * x * x));
    case GELU_TANH: {
        float share = sigmoid(gelu_argument(x));
        float slope = GELU_SLOPE * (1.0f + 3.0f * GELU_CUBIC * x * x);
        return gradient * share * (1.0f + x * slope * (1.0f - share));
    }
    case SILU: {
        float share = sigmoid(x);
        return gradient * share * (1.0f + x * (1.0f - share));
    }
    default:
        return gradient;
    }
}

// ReLU's derivative depends only on whether its input was positive. So its backward pass reads a
// bit for each value, and not the value. This returns the index of the byte with a thread's bits.
DEVICE Long sign_byte(const Patch& patch, int r) {
    int row_bytes = (patch.width + 7) / 8;
    return Long(patch.row(r)) * row_bytes + patch.column() / 8;
}

// Writes `dropout(activation(inputs + bias))` to `output`, which may be the same matrix.
//
//   output, inputs  [rows, width]
//   signs           [rows, width / 8] or null: a bit for each value, set if the sum was positive
//   bias            [width] or null
KERNEL(add_bias, THREADS, 2 + BF16, Element* output, unsigned char* signs, const Element* inputs,
       const float* bias, int rows, int width, int activation, Dropout dropout) {
    Patch patch = patch_of_block(rows, width);
    Fetched<Element> fetched[WARP_ROWS];
    patch.fetch_rows(fetched, inputs);
    Eight shift = patch.load_columns(bias);

    EACH_ROW(r) {
        Eight value = widen(fetched[r]);
        add_to(value, shift);
        unsigned positives = 0;
        EACH(i) {
            positives |= unsigned(value.at[i] > 0.0f) << i;
            value.at[i] = activation_of(activation, value.at[i]);
        }
        multiply_by(value, mask(dropout, patch.clamped_row(r), patch.column()));
        store(output + patch.offset(r), patch.count(r), value);
        if (signs && patch.count(r) > 0) {
            signs[sign_byte(patch, r)] = positives;
        }
    }
}

// Returns 1 for each of eight bits that is set, and 0 for each other.
DEVICE Eight bits_as_values(unsigned bits) {
    Eight values;
    EACH(i) {
        values.at[i] = float(bits >> i & 1);
    }
    return values;
}

// Takes the `gradients` back through `add_bias`, and sums them for the gradient of its bias.
//
// It is given either the `signs` that `add_bias` wrote, or the `inputs` and the `bias` that it read.
// `partial_sums` is [rows / PATCH_ROWS, width], or null.
KERNEL(activate_backward, THREADS, 2 + BF16, Element* gradients, float* partial_sums,
       const unsigned char* signs, const Element* inputs, const float* bias, int rows, int width,
       int activation, Dropout dropout) {
    Patch patch = patch_of_block(rows, width);
    Fetched<Element> fetched_gradients[WARP_ROWS];
    Fetched<Element> fetched_inputs[WARP_ROWS];
    unsigned positives[WARP_ROWS];
    patch.fetch_rows(fetched_gradients, gradients);
    patch.fetch_rows(fetched_inputs, inputs);
    EACH_ROW(r) {
        positives[r] = signs && patch.count(r) > 0 ? signs[sign_byte(patch, r)] : 0;
    }
    Eight shift = patch.load_columns(bias);

    Eight sums = {};
    EACH_ROW(r) {
        Eight input = signs ? bits_as_values(positives[r]) : widen(fetched_inputs[r]);
        add_to(input, shift);
        Eight gradient = widen(fetched_gradients[r]);
        multiply_by(gradient, mask(dropout, patch.clamped_row(r), patch.column()));
        EACH(i) {
            gradient.at[i] = through_activation(activation, input.at[i], gradient.at[i]);
        }
        store(gradients + patch.offset(r), patch.count(r), gradient);
        add_to(sums, gradient);
    }
    if (partial_sums) {
        patch.write_column_sums(partial_sums, sums);
    }
}
