// The parts of Muon's step that are no matmuls. Each works on one matrix, and a thread takes eight
// of its values.

// Adds the clipped gradients to the momenta, and replaces them with Nesterov's direction.
//
// `norm` points to the whole gradient's norm. `clip_norm` is ∞ if nothing is clipped.
KERNEL(muon_momentum, THREADS, 3, float* gradients, float* momenta, const float* norm, Long length,
       float kept_share, float clip_norm) {
    Long start = 8 * thread_in_grid();
    Long count = length - start;
    Eight gradient = load(gradients + start, count);
    Eight momentum = load(momenta + start, count);
    float clip_factor = fminf(1.0f, clip_norm / *norm);
    EACH(i) {
        float clipped = gradient.at[i] * clip_factor;
        momentum.at[i] = kept_share * momentum.at[i] + clipped;
        gradient.at[i] = kept_share * momentum.at[i] + clipped;
    }
    store(gradients + start, count, gradient);
    store(momenta + start, count, momentum);
}

// Writes `direction` divided by its `norm` to `normalised`, and clears `direction`.
KERNEL(muon_normalise, THREADS, 3, Element* normalised, float* direction, const float* norm,
       Long length, float least_norm) {
    Long start = 8 * thread_in_grid();
    Long count = length - start;
    Eight values = load(direction + start, count);
    float scale = 1.0f / fmaxf(*norm, least_norm);
    EACH(i) {
        values.at[i] *= scale;
    }
    store(normalised + start, count, values);
    store(direction + start, count, Eight{});
}

// Turns `result`, which holds gram², into a·I + b·gram + c·gram². Both are [side, side].
KERNEL(muon_polynomial, THREADS, 3, Element* result, const Element* gram, Long side, float a,
       float b, float c) {
    Long start = 8 * thread_in_grid();
    Long count = side * side - start;
    Eight values = load(result + start, count);
    Eight linear = load(gram + start, count);
    EACH(i) {
        bool is_on_diagonal = (start + i) % (side + 1) == 0;
        values.at[i] = (is_on_diagonal ? a : 0.0f) + b * linear.at[i] + c * values.at[i];
    }
    store(result + start, count, values);
}

// Decays the `values`, and moves them against the orthogonalised `direction`.
KERNEL(muon_step, THREADS, 3, float* values, const Element* direction, Long length, float rate,
       float kept_share) {
    Long start = 8 * thread_in_grid();
    Long count = length - start;
    Eight value = load(values + start, count);
    Eight change = load(direction + start, count);
    EACH(i) {
        value.at[i] = value.at[i] * kept_share - rate * change.at[i];
    }
    store(values + start, count, value);
}
