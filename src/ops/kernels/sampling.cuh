// Ensembles and sampling. As in `output.cuh`, a block takes a row of f32 logits, and rows start `stride` apart.

// Adds the softmax of `logits` to the probabilities whose logarithms `sums` holds. In logarithms nothing underflows.
KERNEL(add_probabilities, THREADS, float* sums, const float* logits, int size, int stride, int is_first) {
    sums += Long(blockIdx.x) * stride;
    logits += Long(blockIdx.x) * stride;
    Denominator all = denominator_of(logits, size);
    for (int column = 8 * threadIdx.x; column < size; column += 8 * THREADS) {
        Eight log_probs = load(logits + column, size - column);
        EACH(i) log_probs.at[i] = log_probs.at[i] - all.largest - all.log_sum;
        if (!is_first) {
            Eight earlier = load(sums + column, size - column);
            EACH(i) {
                float distance = fabsf(earlier.at[i] - log_probs.at[i]);
                log_probs.at[i] = fmaxf(earlier.at[i], log_probs.at[i]) + log1pf(__expf(-distance));
            }
        }
        store(sums + column, size - column, log_probs);
    }
}

// The twin of `Draw` in `next_tokens.rs`.
struct Draw {
    float unit;
    int may_end, may_continue;
};

// The tokens that a row may draw, in the order in which the host lays them out: the end token comes last.
struct Options {
    const float* logits;
    Choice choice;
    Draw draw;

    DEVICE int token(int place) const { return place < choice.limit ? place : choice.end; }

    // Returns -∞ for a token that may not be drawn.
    DEVICE float logit(int place) const {
        bool is_offered = draw.may_end;
        if (place < choice.limit) {
            is_offered = draw.may_continue && place != choice.end;
            for (int at = 0; at < choice.banned_count; at++) is_offered &= unsigned(place) != choice.banned[at];
        }
        return is_offered ? logits[token(place)] : -INFINITY;
    }
};

// Draws one token for each row. Each thread sums the weights of a run of tokens, and then thread 0 finds the run and
// the token at which the running sum passes the draw.
KERNEL(draw_token, THREADS, Candidate* drawn, const float* logits, const Draw* draws, int size, int stride,
       float temperature, Choice choice) {
    __shared__ float run_weights[THREADS];
    logits += Long(blockIdx.x) * stride;
    Denominator all = denominator_of(logits, size);
    Options options = {logits, choice, draws[blockIdx.x]};
    int places = choice.limit + 1;
    int run_length = (places + THREADS - 1) / THREADS;

    // Weights are relative to the best option, so that a low temperature cannot make them all zero.
    float best = -INFINITY;
    for (int place = threadIdx.x; place < places; place += THREADS) best = fmaxf(best, options.logit(place));
    best = across_block(best, Max());

    float own_weight = 0.0f;
    int own_end = min(places, int(threadIdx.x + 1) * run_length);
    for (int place = threadIdx.x * run_length; place < own_end; place++) {
        own_weight += __expf((options.logit(place) - best) / temperature);
    }
    run_weights[threadIdx.x] = own_weight;
    __syncthreads();
    if (threadIdx.x != 0) return;

    float total = 0.0f;
    for (int run = 0; run < THREADS; run++) total += run_weights[run];
    // If rounding leaves some of the draw unspent, the last option with any weight is taken.
    float left = options.draw.unit * total;
    int hit_run = 0;
    float left_in_run = left;
    for (int run = 0; run < THREADS && left >= 0.0f; run++) {
        if (run_weights[run] > 0.0f) {
            hit_run = run;
            left_in_run = left;
        }
        left -= run_weights[run];
    }
    int token = choice.end;
    int run_end = min(places, (hit_run + 1) * run_length);
    for (int place = hit_run * run_length; place < run_end && left_in_run >= 0.0f; place++) {
        float weight = __expf((options.logit(place) - best) / temperature);
        if (weight > 0.0f) token = options.token(place);
        left_in_run -= weight;
    }
    drawn[blockIdx.x] = {unsigned(token), logits[token] - all.largest - all.log_sum};
}
