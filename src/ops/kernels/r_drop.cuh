// The cross-entropy of two predictions of the same token, with R-Drop's penalty on their difference.
//
// With `p` and `q` for the two softmaxes, the penalty is `KL(p | q) + KL(q | p)`. For the logits of
// `p`, its gradient is `p * (log(p / q) - KL(p | q)) + p - q`.

// The two probabilities of one word.
struct TwoPredictions {
    float p;
    float q;
    // This is log(p / q).
    float log_ratio;

    DEVICE TwoPredictions(float log_p, float log_q)
        : p(exponential(log_p)), q(exponential(log_q)), log_ratio(log_p - log_q) {}
};

// Computes the losses, and overwrites the logits with `scale` times their gradient. Each loss gains
// `weight` times its prediction's divergence from the other. A block takes one token.
//
//   losses, copy_losses  [rows, 2]
//   logits, copy_logits  [rows, stride]
//   targets              [rows]
KERNEL(r_drop_backward, THREADS, 2, float* losses, float* copy_losses, Element* logits,
       Element* copy_logits, const unsigned* targets, int vocabulary, int stride, float smoothing,
       float scale, float weight) {
    Long row = blockIdx.x;
    losses += 2 * row;
    copy_losses += 2 * row;
    logits += row * stride;
    copy_logits += row * stride;
    int target = targets[row];

    RowStatistics of_p = row_statistics(logits, vocabulary);
    RowStatistics of_q = row_statistics(copy_logits, vocabulary);
    if (threadIdx.x == 0) {
        write_losses(losses, of_p, float(logits[target]), smoothing);
        write_losses(copy_losses, of_q, float(copy_logits[target]), smoothing);
    }

    float p_from_q = 0.0f;
    float q_from_p = 0.0f;
    for (int column = 8 * threadIdx.x; column < vocabulary; column += STEP) {
        Eight first = load_whole(logits + column);
        Eight second = load_whole(copy_logits + column);
        EACH(i) {
            if (column + i < vocabulary) {
                TwoPredictions word(of_p.log_prob(first.at[i]), of_q.log_prob(second.at[i]));
                p_from_q += word.p * word.log_ratio;
                q_from_p -= word.q * word.log_ratio;
            }
        }
    }
    // No thread overwrites a logit before these barriers.
    p_from_q = across_block(p_from_q, Add());
    q_from_p = across_block(q_from_p, Add());
    if (threadIdx.x == 0) {
        losses[0] += weight * p_from_q;
        copy_losses[0] += weight * q_from_p;
    }

    float target_share = 1.0f - smoothing;
    float uniform_share = smoothing / vocabulary;
    LossGradient for_p = {of_p, target, vocabulary, target_share, uniform_share, scale};
    LossGradient for_q = {of_q, target, vocabulary, target_share, uniform_share, scale};
    for (int column = 8 * threadIdx.x; column < vocabulary; column += STEP) {
        Eight first = load_whole(logits + column);
        Eight second = load_whole(copy_logits + column);
        Eight d_first = for_p.of(first, column);
        Eight d_second = for_q.of(second, column);
        EACH(i) {
            if (column + i < vocabulary) {
                TwoPredictions word(of_p.log_prob(first.at[i]), of_q.log_prob(second.at[i]));
                float pull_on_p = word.p * (word.log_ratio - p_from_q) + word.p - word.q;
                float pull_on_q = word.q * (-word.log_ratio - q_from_p) + word.q - word.p;
                d_first.at[i] += scale * weight * pull_on_p;
                d_second.at[i] += scale * weight * pull_on_q;
            }
        }
        store_whole(logits + column, d_first);
        store_whole(copy_logits + column, d_second);
    }
}
