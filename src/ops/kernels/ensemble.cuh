// Combines the predictions of several models.
//
// As in `output.cuh`, a block takes one row of f32 logits, and rows start `stride` apart.

// Returns `log(exp(a) + exp(b))`. With the larger term factored out, nothing underflows.
DEVICE float log_add_exp(float a, float b) {
    float distance = fabsf(a - b);
    return fmaxf(a, b) + log1pf(exponential(-distance));
}

// Adds one model's probabilities to those of the earlier ones. The first model overwrites them.
//
// The sums are kept as logarithms. So they can serve as logits, whose softmax is the models' mean.
//
//   log_sums  [rows, stride]
//   logits    [rows, stride]
KERNEL(add_probabilities, THREADS, 3, float* log_sums, const float* logits, int vocabulary, int stride,
       int is_first) {
    Long row = blockIdx.x;
    log_sums += row * stride;
    logits += row * stride;
    RowStatistics statistics = row_statistics(logits, vocabulary);

    for (int column = 8 * threadIdx.x; column < vocabulary; column += 8 * THREADS) {
        int count = vocabulary - column;
        Eight logit = load(logits + column, count);
        Eight log_probs;
        EACH(i) {
            log_probs.at[i] = statistics.log_prob(logit.at[i]);
        }
        if (!is_first) {
            Eight earlier = load(log_sums + column, count);
            EACH(i) {
                log_probs.at[i] = log_add_exp(earlier.at[i], log_probs.at[i]);
            }
        }
        store(log_sums + column, count, log_probs);
    }
}
