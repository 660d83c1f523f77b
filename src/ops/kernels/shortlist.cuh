// Limits the next tokens of each hypothesis to its sentence's shortlist.

// The logit of a token that is not on the shortlist. It is finite, since -∞ less -∞ would be NaN in
// a softmax. It must equal its namesake in `shortlists.rs`.
constexpr float UNLISTED_LOGIT = -1e30f;

// Overwrites the logit of each token that is not listed. A block takes a row.
//
//   logits     [rows, stride]
//   listed     [sentences, stride / 8]: a bit for each token
//   sentences  [rows]: each row's sentence
KERNEL(keep_shortlist, THREADS, 4, float* logits, const unsigned char* listed,
       const unsigned* sentences, int vocabulary, int stride) {
    Long row = blockIdx.x;
    logits += row * stride;
    listed += Long(sentences[row]) * (stride / 8);
    for (int column = 8 * threadIdx.x; column < vocabulary; column += 8 * THREADS) {
        Eight logit = load_whole(logits + column);
        unsigned bits = listed[column / 8];
        EACH(i) {
            logit.at[i] = bits >> i & 1 ? logit.at[i] : UNLISTED_LOGIT;
        }
        store_whole(logits + column, logit);
    }
}
