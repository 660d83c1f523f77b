// Each activation function and its derivative, and the kernels that apply them to a matrix.

// The numbers are those of `Activation` in `src/activation.rs`.
enum Activation { NO_ACTIVATION = 0, RELU = 1 };

// Returns the activation of `x`. NaN must stay NaN, so that it reaches the loss.
DEVICE float activation_of(int activation, float x) {
    switch (activation) {
    case RELU:
        return x < 0.0f ? 0.0f : x;
    default:
        return x;
    }
}

// Returns `gradient` times the activation's derivative at `x`.
DEVICE float through_activation(int activation, float x, float gradient) {
    switch (activation) {
    case RELU:
        return x > 0.0f ? gradient : 0.0f;
    default:
        return gradient;
    }
}

// Writes the activation of each of `length` inputs.
KERNEL(activate, THREADS, Element* output, const Element* inputs, Long length, int activation) {
    Long first = 8 * thread_in_grid();
    Long count = length - first;
    Eight value = load(inputs + first, count);
    EACH(i) {
        value.at[i] = activation_of(activation, value.at[i]);
    }
    store(output + first, count, value);
}

// Multiplies each of `length` gradients by the activation's derivative at the matching input.
KERNEL(activate_backward, THREADS, Element* gradients, const Element* inputs, Long length,
       int activation) {
    Long first = 8 * thread_in_grid();
    Long count = length - first;
    Eight gradient = load(gradients + first, count);
    Eight input = load(inputs + first, count);
    EACH(i) {
        gradient.at[i] = through_activation(activation, input.at[i], gradient.at[i]);
    }
    store(gradients + first, count, gradient);
}
