// Samples next tokens.
//
// As in `output.cuh`, a block takes one row of f32 logits, and rows start `stride` apart.

// What one hypothesis needs to draw a token, as `Draw` in `next_tokens.rs`.
struct Draw {
    // A random number that is uniform between 0 and 1.
    float unit;
    int may_end;
    int may_continue;
};

// The tokens that a row draws from: those below `choice.limit`, and then the end token.
//
// The CPU lists them in the same order, so that the same random number draws the same token.
struct Options {
    const float* logits;
    Choice choice;
    Draw draw;

    DEVICE int count() const { return choice.limit + 1; }

    DEVICE int token(int option) const { return option < choice.limit ? option : choice.end; }

    // Returns the option's logit, or -∞ if it may not be drawn.
    DEVICE float logit(int option) const {
        bool is_offered = draw.may_end;
        if (option < choice.limit) {
            is_offered = draw.may_continue && option != choice.end;
            for (int index = 0; index < choice.banned_count; index++) {
                is_offered &= unsigned(option) != choice.banned[index];
            }
        }
        return is_offered ? logits[token(option)] : -INFINITY;
    }

    // Returns the option's unnormalised probability. It is relative to the best option's, so that
    // a low temperature cannot make all weights zero.
    DEVICE float weight(int option, float best_logit, float temperature) const {
        return exponential((logit(option) - best_logit) / temperature);
    }
};

// The run of options in which a draw falls.
struct DrawnRun {
    int index;
    // What is left of the draw after the weights of the earlier runs.
    float remaining;
};

// Finds the run at which the running sum of `run_weights`, which is [THREADS], passes the draw.
//
// If rounding leaves some of the draw over, that is the last run with any weight.
DEVICE DrawnRun find_run(const float* run_weights, float unit) {
    float total = 0.0f;
    // Fully unrolled, this loop keeps every weight in a register for the next one, and spills.
    #pragma unroll 8
    for (int run = 0; run < THREADS; run++) {
        total += run_weights[run];
    }

    float remaining = unit * total;
    DrawnRun drawn = {0, remaining};
    for (int run = 0; run < THREADS && remaining >= 0.0f; run++) {
        if (run_weights[run] > 0.0f) {
            drawn = {run, remaining};
        }
        remaining -= run_weights[run];
    }
    return drawn;
}

// Draws one token for each row.
//
// Each thread sums the weights of a run of neighbouring options. Thread 0 then finds the run, and
// within it the token, at which the running sum passes the draw.
//
//   drawn   [rows]: the token, with its log-probability at a temperature of 1
//   logits  [rows, stride]
//   draws   [rows]
KERNEL(draw_token, THREADS, 3, Candidate* drawn, const float* logits, const Draw* draws,
       int vocabulary, int stride, float temperature, Choice choice) {
    __shared__ float run_weights[THREADS];
    Long row = blockIdx.x;
    logits += row * stride;
    RowStatistics statistics = row_statistics(logits, vocabulary);
    Options options = {logits, choice, draws[row]};
    int option_count = options.count();
    int run_length = (option_count + THREADS - 1) / THREADS;

    float own_best = -INFINITY;
    for (int option = threadIdx.x; option < option_count; option += THREADS) {
        own_best = fmaxf(own_best, options.logit(option));
    }
    float best_logit = across_block(own_best, Max());

    float own_weight = 0.0f;
    int own_end = min(option_count, int(threadIdx.x + 1) * run_length);
    for (int option = threadIdx.x * run_length; option < own_end; option++) {
        own_weight += options.weight(option, best_logit, temperature);
    }
    run_weights[threadIdx.x] = own_weight;
    __syncthreads();
    if (threadIdx.x != 0) {
        return;
    }

    DrawnRun run = find_run(run_weights, options.draw.unit);
    float remaining = run.remaining;
    int token = choice.end;
    int run_end = min(option_count, (run.index + 1) * run_length);
    for (int option = run.index * run_length; option < run_end && remaining >= 0.0f; option++) {
        float weight = options.weight(option, best_logit, temperature);
        if (weight > 0.0f) {
            token = options.token(option);
        }
        remaining -= weight;
    }
    drawn[row] = {unsigned(token), statistics.log_prob(logits[token])};
}
