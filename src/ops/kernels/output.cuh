// The softmax of the output layer, and its cross-entropy.
//
// A block takes one row of `vocabulary` f32 logits. Rows start `stride` apart.

// What a softmax needs to know of a whole row of logits.
struct RowStatistics {
    float largest;
    // The logarithm of the sum of `exp(logit - largest)`.
    float log_sum;
    // The mean of the logits, which label smoothing needs.
    float mean_logit;

    // The largest logit goes first. It cancels most of a likely token's logit exactly, whereas
    // `largest + log_sum` would be rounded at the size of the logits.
    DEVICE float log_prob(float logit) const { return logit - largest - log_sum; }
};

// Returns a row's statistics to every thread. The whole block must call it.
//
// A row is too long for shared memory, so this is an online softmax, which reads it only once: the
// sum is kept relative to the largest logit so far, and is rescaled whenever that grows.
DEVICE RowStatistics row_statistics(const float* logits, int vocabulary) {
    float largest = -INFINITY;
    float exp_sum = 0.0f;
    float logit_sum = 0.0f;
    for (int column = 8 * threadIdx.x; column < vocabulary; column += 8 * THREADS) {
        Eight logit = load(logits + column, vocabulary - column);
        float new_largest = largest;
        EACH(i) {
            if (column + i < vocabulary) {
                new_largest = fmaxf(new_largest, logit.at[i]);
                logit_sum += logit.at[i];
            }
        }
        exp_sum *= __expf(largest - new_largest);
        EACH(i) {
            if (column + i < vocabulary) {
                exp_sum += __expf(logit.at[i] - new_largest);
            }
        }
        largest = new_largest;
    }

    RowStatistics statistics;
    statistics.largest = across_block(largest, Max());
    float rescaled_sum = exp_sum * __expf(largest - statistics.largest);
    statistics.log_sum = logf(across_block(rescaled_sum, Add()));
    statistics.mean_logit = across_block(logit_sum, Add()) / vocabulary;
    return statistics;
}

// Computes the cross-entropy with label smoothing, and `scale` times its gradient.
//
// The wanted distribution gives `1 - smoothing` to the target, and spreads `smoothing` over the
// whole vocabulary. The gradient is the softmax minus that distribution.
//
//   losses    [rows, 2]: the smoothed loss, and the target's negative log-probability
//   d_logits  [rows, stride], or null if no gradient is wanted
//   logits    [rows, stride]
//   targets   [rows]
KERNEL(cross_entropy, THREADS, float* losses, Element* d_logits, const float* logits,
       const unsigned* targets, int vocabulary, int stride, float smoothing, float scale) {
    Long row = blockIdx.x;
    logits += row * stride;
    RowStatistics statistics = row_statistics(logits, vocabulary);
    int target = targets[row];

    if (threadIdx.x == 0) {
        float nll = statistics.largest - logits[target] + statistics.log_sum;
        float mean_nll = statistics.largest - statistics.mean_logit + statistics.log_sum;
        losses[2 * row] = (1.0f - smoothing) * nll + smoothing * mean_nll;
        losses[2 * row + 1] = nll;
    }
    if (!d_logits) {
        return;
    }

    for (int column = 8 * threadIdx.x; column < vocabulary; column += 8 * THREADS) {
        Eight logit = load(logits + column, vocabulary - column);
        Eight gradient;
        EACH(i) {
            float uniform_share = smoothing / vocabulary;
            float target_share = column + i == target ? 1.0f - smoothing : 0.0f;
            float wanted = uniform_share + target_share;
            float probability = __expf(statistics.log_prob(logit.at[i]));
            gradient.at[i] = scale * (probability - wanted);
            // The matmuls round the vocabulary up to a multiple of eight, and that padding must add
            // nothing to their sums.
            if (column + i >= vocabulary) {
                gradient.at[i] = 0.0f;
            }
        }
        store(d_logits + row * stride + column, 8, gradient);
    }
}
