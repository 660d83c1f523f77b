// Finds the likeliest next tokens for beam search.
//
// As in `output.cuh`, a block takes one row of f32 logits, and rows start `stride` apart.

// A possible next token, as `Candidate` in `shapes.rs`.
struct Candidate {
    unsigned token;
    float log_prob;
};

// Which next tokens a search asks for, as `Choice` in `shapes.rs`.
struct Choice {
    // [banned_count]: the tokens that are never offered.
    const unsigned* banned;
    int banned_count;
    // The token that ends a sentence.
    int end;
    // How many of the best other tokens are wanted.
    int others;
    // Only tokens below this are offered.
    int limit;
};

struct ScoredToken {
    unsigned token;
    float logit;
};

// Returns whether a token comes after `other` in the ranking. The lower token wins a tie.
DEVICE bool ranks_below(unsigned token, float logit, ScoredToken other) {
    return logit < other.logit || (logit == other.logit && token > other.token);
}

// Returns the best token that ranks below `ceiling`, among every `step`th one from `first` on.
//
// If there is none, it returns the end token with a logit of -∞.
DEVICE ScoredToken best_below(const float* logits, const Choice& choice, unsigned first,
                              unsigned step, ScoredToken ceiling) {
    ScoredToken best = {unsigned(choice.end), -INFINITY};
    for (unsigned token = first; token < unsigned(choice.limit); token += step) {
        float logit = logits[token];
        if (logit > best.logit && ranks_below(token, logit, ceiling)) {
            bool is_offered = token != unsigned(choice.end);
            for (int index = 0; index < choice.banned_count; index++) {
                is_offered &= token != choice.banned[index];
            }
            if (is_offered) {
                best = {token, logit};
            }
        }
    }
    return best;
}

// Returns the best of the tokens that the threads bring. The whole block must call it.
DEVICE ScoredToken best_of_block(ScoredToken own) {
    float best_logit = across_block(own.logit, Max());
    // The lowest token with that logit is found as the largest negated one. A vocabulary has at
    // most 2^24 tokens, which f32 holds exactly.
    float negated_token = own.logit == best_logit ? -float(own.token) : -INFINITY;
    unsigned best_token = unsigned(-across_block(negated_token, Max()));
    return {best_token, best_logit};
}

// Writes the end token of each row, and then its best other tokens, best first.
//
// Thread `t` owns the tokens `t`, `t + THREADS` and so on, and offers the best of them. When that
// one is taken, the whole block searches the thread's tokens for its next offer.
//
//   best    [rows, 1 + choice.others]
//   logits  [rows, stride]
KERNEL(best_tokens, THREADS, 3, Candidate* best, const float* logits, int vocabulary, int stride,
       Choice choice) {
    Long row = blockIdx.x;
    logits += row * stride;
    best += row * (1 + choice.others);
    RowStatistics statistics = row_statistics(logits, vocabulary);
    if (threadIdx.x == 0) {
        best[0] = {unsigned(choice.end), statistics.log_prob(logits[choice.end])};
    }

    ScoredToken no_ceiling = {0, INFINITY};
    ScoredToken offer = best_below(logits, choice, threadIdx.x, THREADS, no_ceiling);
    for (int rank = 1; rank <= choice.others; rank++) {
        ScoredToken taken = best_of_block(offer);
        if (threadIdx.x == 0) {
            best[rank] = {taken.token, statistics.log_prob(taken.logit)};
        }

        // The owner's tokens are shared out among all threads, each of which takes every
        // THREADS-th of them.
        unsigned owner = taken.token % THREADS;
        unsigned first = owner + THREADS * threadIdx.x;
        ScoredToken found = best_below(logits, choice, first, THREADS * THREADS, taken);
        ScoredToken next_offer = best_of_block(found);
        if (threadIdx.x == owner) {
            offer = next_offer;
        }
    }
}
