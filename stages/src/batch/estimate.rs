//! Estimates a `batch` step at the rates of "A corpus of WMT's size" in `docs/performance.md`.

use pipe_contract::{Estimate, EstimateRequest};
use pipe_hash::Digest;

use super::settings::Batch;
use crate::batching::Batching;
use crate::estimate::{BatchesSize, TextSize, Vocabulary, host_cost, text_seconds};

/// Returns the step's cost, and describes as many outputs as the known inputs allow.
pub fn estimate(settings: &Batch, request: &EstimateRequest) -> Estimate {
    // Later estimates need only the size of an update, and whether it counts padding.
    let mut batching = Batching::new(settings.tokens, 2, Digest::of(""));
    if !settings.counts_padding() {
        batching.real_tokens = Some(Vec::new());
    }
    let mut estimate = Estimate::default().with_output("batching", batching);

    let Some(Vocabulary(vocab_size)) = request.input("tokenizer", Vocabulary::measure) else {
        return estimate;
    };
    if let Some(dev) = request.input("dev", TextSize::measure) {
        estimate = estimate.with_output("dev", encoded_size(dev, vocab_size));
    }
    let Some(text) = request.input("text", TextSize::measure) else {
        return estimate;
    };
    let train = encoded_size(text, vocab_size);
    let seconds = text_seconds(request, text.bytes / 60e6);
    // There are two sides, and Parquet stores an id in about two bytes.
    let disk_bytes = 2.0 * 2.0 * train.tokens();
    let memory_bytes = (10.0 * text.bytes).min(150e6);
    estimate.cost = host_cost(seconds, disk_bytes, memory_bytes);
    estimate.with_output("train", train)
}

fn encoded_size(text: TextSize, vocab_size: usize) -> BatchesSize {
    BatchesSize {
        pairs: text.pairs,
        sentence_length: text.sentence_length(vocab_size),
    }
}
