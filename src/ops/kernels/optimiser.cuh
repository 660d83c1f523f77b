// Work on whole buffers of parameters or gradients, which have `length` values.
//
// A thread takes eight values, unless a kernel says otherwise.

// Copies f32 values to the type of activations, which is what matmuls read.
KERNEL(round_weights, THREADS, 3, Element* rounded, const float* values, Long length) {
    Long start = 8 * thread_in_grid();
    Long count = length - start;
    store(rounded + start, count, load(values + start, count));
}

// Adds `addend` to `total`, and clears `addend`.
KERNEL(absorb, THREADS, 3, float* total, float* addend, Long length) {
    Long start = 8 * thread_in_grid();
    Long count = length - start;
    Eight sum = load(total + start, count);
    add_to(sum, load(addend + start, count));
    store(total + start, count, sum);
    store(addend + start, count, Eight{});
}

// Writes the Euclidean norm of each `block_length` values to `results`, which is [blocks].
//
// The norm of those norms is that of the whole buffer, so a second launch finishes the job.
KERNEL(norms, THREADS, 3, float* results, const float* values, Long length, Long block_length) {
    Long block_start = blockIdx.x * block_length;
    Long block_end = min(length, block_start + block_length);
    float own_squares = 0.0f;
#pragma unroll 4
    for (Long start = block_start + 8 * threadIdx.x; start < block_end; start += 8 * THREADS) {
        Eight value = load(values + start, block_end - start);
        EACH(i) {
            own_squares += value.at[i] * value.at[i];
        }
    }
    float squares = across_block(own_squares, Add());
    if (threadIdx.x == 0) {
        results[blockIdx.x] = sqrtf(squares);
    }
}

// The constants of one step of AdamW.
struct Adam {
    // The learning rate, with the bias correction of the first moment.
    float rate;
    // The bias correction of the second moment's root.
    float root_factor;
    float beta_1;
    float beta_2;
    float epsilon;
    // A gradient with a larger norm is scaled down to this. It is ∞ if nothing is clipped.
    float clip_norm;
    // The share of each value that weight decay leaves.
    float kept_share;
};

// Takes one step of AdamW, and clears the gradients.
//
// `means` and `squares` are the running means of the gradients and of their squares. `norm` points
// to the whole gradient's norm, which is read here so that the host never waits for it.
KERNEL(adam, THREADS, 3, float* values, float* gradients, float* means, float* squares,
       const float* norm, Long length, Adam step) {
    Long start = 8 * thread_in_grid();
    Long count = length - start;
    Eight value = load(values + start, count);
    Eight gradient = load(gradients + start, count);
    Eight mean = load(means + start, count);
    Eight square = load(squares + start, count);

    float clip_factor = fminf(1.0f, step.clip_norm / *norm);
    EACH(i) {
        float clipped = gradient.at[i] * clip_factor;
        mean.at[i] = step.beta_1 * mean.at[i] + (1.0f - step.beta_1) * clipped;
        square.at[i] = step.beta_2 * square.at[i] + (1.0f - step.beta_2) * clipped * clipped;
        value.at[i] *= step.kept_share;
        float numerator = step.rate * mean.at[i];
        float denominator = sqrtf(square.at[i]) * step.root_factor + step.epsilon;
        value.at[i] -= numerator / denominator;
    }

    store(values + start, count, value);
    store(gradients + start, count, Eight{});
    store(means + start, count, mean);
    store(squares + start, count, square);
}
