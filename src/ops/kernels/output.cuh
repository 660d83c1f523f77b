// The softmax of the output layer, and its cross-entropy.
//
// A block takes one row of `vocabulary` logits. Rows start `stride` apart, which is a multiple of
// eight, so a load may pass the end of the vocabulary.

// The columns that a block takes at a time.
constexpr int STEP = 8 * THREADS;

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

// One thread's share of a row's statistics.
//
// This is an online softmax, which sees each logit only once: the sum is kept relative to the
// largest logit so far, and is rescaled whenever that grows.
struct RunningStatistics {
    float largest = -INFINITY;
    float exp_sum = 0.0f;
    float logit_sum = 0.0f;

    // Takes in the first `count` of eight logits. There must be at least one.
    DEVICE void add(Eight logits, int count) {
        float new_largest = largest;
        EACH(i) {
            logit_sum += i < count ? logits.at[i] : 0.0f;
            logits.at[i] = i < count ? logits.at[i] : -INFINITY;
            new_largest = fmaxf(new_largest, logits.at[i]);
        }
        exp_sum *= exponential(largest - new_largest);
        EACH(i) {
            exp_sum += exponential(logits.at[i] - new_largest);
        }
        largest = new_largest;
    }

    // Takes in this thread's share of a row, from `first_column` on.
    template <class T> DEVICE void add_from(const T* logits, int first_column, int vocabulary) {
#pragma unroll 4
        for (int column = first_column + 8 * threadIdx.x; column < vocabulary; column += STEP) {
            add(load_whole(logits + column), vocabulary - column);
        }
    }

    // Returns the whole row's statistics to every thread. The whole block must call it.
    DEVICE RowStatistics of_block(int vocabulary) const {
        RowStatistics statistics;
        statistics.largest = across_block(largest, Max());
        float rescaled_sum = exp_sum * exponential(largest - statistics.largest);
        statistics.log_sum = logf(across_block(rescaled_sum, Add()));
        statistics.mean_logit = across_block(logit_sum, Add()) / vocabulary;
        return statistics;
    }
};

// Returns a row's statistics to every thread. The whole block must call it.
template <class T> DEVICE RowStatistics row_statistics(const T* logits, int vocabulary) {
    RunningStatistics running;
    running.add_from(logits, 0, vocabulary);
    return running.of_block(vocabulary);
}

// Writes a token's smoothed loss, and then the negative log-probability of its target.
DEVICE void write_losses(float* losses, const RowStatistics& statistics, float target_logit,
                         float smoothing) {
    float nll = -statistics.log_prob(target_logit);
    float mean_nll = -statistics.log_prob(statistics.mean_logit);
    losses[0] = (1.0f - smoothing) * nll + smoothing * mean_nll;
    losses[1] = nll;
}

// Computes the cross-entropy with label smoothing, for validation and scoring.
//
//   losses   [rows, 2]
//   logits   [rows, stride]
//   targets  [rows]
KERNEL(cross_entropy, THREADS, 3, float* losses, const float* logits, const unsigned* targets,
       int vocabulary, int stride, float smoothing) {
    Long row = blockIdx.x;
    logits += row * stride;
    RowStatistics statistics = row_statistics(logits, vocabulary);
    if (threadIdx.x == 0) {
        write_losses(losses + 2 * row, statistics, logits[targets[row]], smoothing);
    }
}

// The gradient of `scale` times one token's smoothed loss.
//
// The wanted distribution gives `1 - smoothing` to the target, and spreads `smoothing` over the
// whole vocabulary. The gradient is the softmax minus that distribution.
struct LossGradient {
    RowStatistics statistics;
    int target;
    int vocabulary;
    float target_share;
    float uniform_share;
    float scale;

    // Returns the gradient of the eight logits from `column` on.
    DEVICE Eight of(Eight logits, int column) const {
        EACH(i) {
            float wanted = uniform_share + (column + i == target ? target_share : 0.0f);
            float probability = exponential(statistics.log_prob(logits.at[i]));
            // The matmuls round the vocabulary up to a multiple of eight, and that padding must add
            // nothing to their sums.
            logits.at[i] = column + i < vocabulary ? scale * (probability - wanted) : 0.0f;
        }
        return logits;
    }
};

// The steps of a row that its block keeps in registers, which are 38,912 logits in bf16. It must
// agree with `kept_logits` in `output.rs`.
constexpr int KEPT_STEPS = BF16 ? 19 : 9;

// Computes the losses, and overwrites the logits with `scale` times their gradient.
//
// The logits are read once. Only those of a larger vocabulary than the registers hold are read again.
KERNEL(cross_entropy_backward, THREADS, 2, float* losses, Element* logits, const unsigned* targets,
       int vocabulary, int stride, float smoothing, float scale) {
    Long row = blockIdx.x;
    logits += row * stride;
    int target = targets[row];
    // No thread overwrites a logit before the barriers of the statistics.
    __shared__ float target_logit;
    if (threadIdx.x == 0) {
        target_logit = float(logits[target]);
    }

    int first_column = 8 * threadIdx.x;
    Fetched<Element> kept[KEPT_STEPS];
#pragma unroll
    for (int step = 0, column = first_column; step < KEPT_STEPS; step++, column += STEP) {
        kept[step] = fetch(logits + column, vocabulary - column);
    }
    RunningStatistics running;
#pragma unroll
    for (int step = 0, column = first_column; step < KEPT_STEPS; step++, column += STEP) {
        if (column < vocabulary) {
            running.add(widen(kept[step]), vocabulary - column);
        }
    }
    running.add_from(logits, KEPT_STEPS * STEP, vocabulary);
    RowStatistics statistics = running.of_block(vocabulary);
    if (threadIdx.x == 0) {
        write_losses(losses + 2 * row, statistics, target_logit, smoothing);
    }

    float target_share = 1.0f - smoothing;
    float uniform_share = smoothing / vocabulary;
    LossGradient gradient = {statistics, target, vocabulary, target_share, uniform_share, scale};
#pragma unroll
    for (int step = 0, column = first_column; step < KEPT_STEPS; step++, column += STEP) {
        if (column < vocabulary) {
            store_whole(logits + column, gradient.of(widen(kept[step]), column));
        }
    }
    for (int column = first_column + KEPT_STEPS * STEP; column < vocabulary; column += STEP) {
        store_whole(logits + column, gradient.of(load_whole(logits + column), column));
    }
}
