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

// Returns whether a token may be offered as one of the others.
DEVICE bool is_offered(const Choice& choice, unsigned token) {
    bool is_banned = token == unsigned(choice.end);
    for (int index = 0; index < choice.banned_count; index++) {
        is_banned |= token == choice.banned[index];
    }
    return !is_banned;
}

// Returns what stands for no token. It is the end token, with a logit of -∞.
DEVICE ScoredToken no_token(const Choice& choice) { return {unsigned(choice.end), -INFINITY}; }

// Returns the thread that reads a token's logit in the pass over the whole row.
DEVICE unsigned owner_of(unsigned token) { return token / 8 % THREADS; }

// Finds the best token that ranks below `taken` and has the same owner. The owner's tokens are shared
// among all threads, and each returns the best of its own.
DEVICE ScoredToken best_after(const float* logits, const Choice& choice, ScoredToken taken) {
    ScoredToken best = no_token(choice);
    unsigned first = 8 * owner_of(taken.token) + threadIdx.x / 8 * STEP + threadIdx.x % 8;
    for (unsigned token = first; token < unsigned(choice.limit); token += THREADS / 8 * STEP) {
        float logit = logits[token];
        if (logit > best.logit && ranks_below(token, logit, taken)) {
            best = {token, logit};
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
// One pass over the row gives the softmax's statistics and each thread's best token, which it offers.
// When that one is taken, the whole block searches the thread's tokens for its next offer.
//
//   best    [rows, 1 + choice.others]
//   logits  [rows, stride]
KERNEL(best_tokens, THREADS, 4, Candidate* best, const float* logits, int vocabulary, int stride,
       Choice choice) {
    Long row = blockIdx.x;
    logits += row * stride;
    best += row * (1 + choice.others);

    RunningStatistics running;
    ScoredToken offer = no_token(choice);
#pragma unroll 4
    for (int column = 8 * threadIdx.x; column < vocabulary; column += STEP) {
        Eight own = load_whole(logits + column);
        running.add(own, vocabulary - column);
        EACH(i) {
            if (column + i < choice.limit && own.at[i] > offer.logit) {
                offer = {unsigned(column + i), own.at[i]};
            }
        }
    }
    RowStatistics statistics = running.of_block(vocabulary);
    if (threadIdx.x == 0) {
        best[0] = {unsigned(choice.end), statistics.log_prob(logits[choice.end])};
    }

    int rank = 1;
    while (rank <= choice.others) {
        ScoredToken taken = best_of_block(offer);
        // Once no token is left, `no_token` fills the remaining ranks.
        if (is_offered(choice, taken.token) || taken.logit == -INFINITY) {
            if (threadIdx.x == 0) {
                best[rank] = {taken.token, statistics.log_prob(taken.logit)};
            }
            rank++;
        }
        ScoredToken next_offer = best_of_block(best_after(logits, choice, taken));
        if (threadIdx.x == owner_of(taken.token)) {
            offer = next_offer;
        }
    }
}
