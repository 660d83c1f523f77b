// What follows the output layer's product. A block takes a row of f32 logits, which start `stride` apart.

struct Denominator {
    // `log_sum` is of `exp(logit - largest)`.
    float largest, log_sum, mean_logit;
};

// In one pass, since a row is too long for shared memory.
DEVICE Denominator denominator_of(const float* logits, int size) {
    float largest = -INFINITY, sum = 0.0f, total = 0.0f;
    for (int column = 8 * threadIdx.x; column < size; column += 8 * THREADS) {
        Eight logit = load(logits + column, size - column);
        float peak = largest;
        EACH(i) if (column + i < size) peak = fmaxf(peak, logit.at[i]), total += logit.at[i];
        sum *= __expf(largest - peak);
        EACH(i) if (column + i < size) sum += __expf(logit.at[i] - peak);
        largest = peak;
    }
    float peak = across_block(largest, Max());
    sum = across_block(sum * __expf(largest - peak), Add());
    return {peak, logf(sum), across_block(total, Add()) / size};
}

// `losses` gets each row's smoothed and plain loss, and `d_logits`, if there is one, `scale` times the gradient.
KERNEL(cross_entropy, THREADS, float* losses, Element* d_logits, const float* logits, const unsigned* targets, int size,
       int stride, float smoothing, float scale) {
    Long row = blockIdx.x;
    logits += row * stride;
    Denominator all = denominator_of(logits, size);
    int target = targets[row];
    if (threadIdx.x == 0) {
        float nll = all.largest - logits[target] + all.log_sum;
        losses[2 * row] = (1.0f - smoothing) * nll + smoothing * (all.largest - all.mean_logit + all.log_sum);
        losses[2 * row + 1] = nll;
    }
    if (!d_logits) return;
    for (int column = 8 * threadIdx.x; column < size; column += 8 * THREADS) {
        Eight value = load(logits + column, size - column);
        EACH(i) {
            float wanted = smoothing / size + (column + i == target ? 1.0f - smoothing : 0.0f);
            value.at[i] = scale * (__expf(value.at[i] - all.largest - all.log_sum) - wanted);
            // The matmuls round the vocabulary up to a multiple of eight, and the padding must add nothing.
            if (column + i >= size) value.at[i] = 0.0f;
        }
        store(d_logits + row * stride + column, 8, value);
    }
}

struct Candidate {
    unsigned token;
    float log_prob;
};

struct Choice {
    const unsigned* banned;
    int banned_count, end, others, limit;
};

// Among every `step`th token from `first` on, the best that ranks below `last`. Of equal logits the lower token wins.
DEVICE Candidate best_below(const float* logits, const Choice& choice, unsigned first, unsigned step, Candidate last) {
    Candidate best = {unsigned(choice.end), -INFINITY};
    for (unsigned token = first; token < unsigned(choice.limit); token += step) {
        float logit = logits[token];
        if (logit > best.log_prob && (logit < last.log_prob || (logit == last.log_prob && token > last.token))) {
            bool offered = token != unsigned(choice.end);
            for (int at = 0; at < choice.banned_count; at++) offered &= token != choice.banned[at];
            if (offered) best = {token, logit};
        }
    }
    return best;
}

DEVICE Candidate best_of_block(Candidate own) {
    float top = across_block(own.log_prob, Max());
    // A vocabulary has at most 2^24 tokens, which f32 holds exactly.
    return {unsigned(-across_block(own.log_prob == top ? -float(own.token) : -INFINITY, Max())), top};
}

// The end token, and then the best others. Each thread offers the best of its tokens; when that is taken, the whole
// block finds the thread's next one.
KERNEL(best_tokens, THREADS, Candidate* best, const float* logits, int size, int stride, Choice choice) {
    logits += Long(blockIdx.x) * stride, best += Long(blockIdx.x) * (1 + choice.others);
    Denominator all = denominator_of(logits, size);
    if (threadIdx.x == 0) best[0] = {unsigned(choice.end), logits[choice.end] - all.largest - all.log_sum};
    Candidate own = best_below(logits, choice, threadIdx.x, THREADS, {0, INFINITY});
    for (int place = 1; place <= choice.others; place++) {
        Candidate taken = best_of_block(own);
        if (threadIdx.x == 0) best[place] = {taken.token, taken.log_prob - all.largest - all.log_sum};
        unsigned owner = taken.token % THREADS;
        Candidate next =
            best_of_block(best_below(logits, choice, owner + THREADS * threadIdx.x, THREADS * THREADS, taken));
        if (threadIdx.x == owner) own = next;
    }
}
