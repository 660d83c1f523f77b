// Work on the flat vectors of all parameters. A thread takes eight values, unless a kernel says otherwise.

KERNEL(round_weights, THREADS, Element* rounded, const float* values, Long length) {
    Long at = 8 * thread_in_grid();
    store(rounded + at, length - at, load(values + at, length - at));
}

KERNEL(absorb, THREADS, float* total, float* part, Long length) {
    Long at = 8 * thread_in_grid();
    Eight sum = load(total + at, length - at), more = load(part + at, length - at);
    EACH(i) sum.at[i] += more.at[i];
    store(total + at, length - at, sum);
    store(part + at, length - at, Eight{});
}

// The Euclidean norm of each `block_length` values. The norm of those norms is the whole vector's.
KERNEL(norms, THREADS, float* results, const float* values, Long length, Long block_length) {
    Long start = blockIdx.x * block_length, end = min(length, start + block_length);
    float squares = 0.0f;
    for (Long at = start + 8 * threadIdx.x; at < end; at += 8 * THREADS) {
        Eight value = load(values + at, end - at);
        EACH(i) squares += value.at[i] * value.at[i];
    }
    squares = across_block(squares, Add());
    if (threadIdx.x == 0) results[blockIdx.x] = sqrtf(squares);
}

struct Adam {
    float rate, root_factor, beta_1, beta_2, epsilon, clip_norm, kept_share;
};

// It clips by the norm where that lies, so the host never waits for it.
KERNEL(adam, THREADS, float* values, float* gradients, float* means, float* squares, const float* norm, Long length,
       Adam step) {
    Long at = 8 * thread_in_grid(), count = length - at;
    Eight value = load(values + at, count), gradient = load(gradients + at, count);
    Eight mean = load(means + at, count), square = load(squares + at, count);
    float clip = fminf(1.0f, step.clip_norm / *norm);
    EACH(i) {
        float scaled = gradient.at[i] * clip;
        mean.at[i] = step.beta_1 * mean.at[i] + (1.0f - step.beta_1) * scaled;
        square.at[i] = step.beta_2 * square.at[i] + (1.0f - step.beta_2) * scaled * scaled;
        value.at[i] *= step.kept_share;
        value.at[i] -= step.rate * mean.at[i] / (sqrtf(square.at[i]) * step.root_factor + step.epsilon);
    }
    store(values + at, count, value);
    store(gradients + at, count, Eight{});
    store(means + at, count, mean);
    store(squares + at, count, square);
}
