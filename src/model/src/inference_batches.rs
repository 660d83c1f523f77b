//! Groups sentences of like length into batches for inference, and spreads those over threads.

use std::cmp::Reverse;

use pipe_messages::{ErrorKind, Result};
use pipe_ops::Backend;
use rayon::iter::{ParallelBridge, ParallelIterator};

use crate::Config;

/// The most tokens in a core's batch, which bounds the memory that long sentences take.
pub const MAX_TOKENS: usize = 2048;
/// A GPU's batches are this many times as large as a core's.
const GPU_FACTOR: usize = 8;
/// The most numbers that one step of a core's search adds to the decoder's caches.
const MAX_CACHED_PER_STEP: usize = 2 << 20;

/// Returns how many numbers the decoder's caches hold for each token that it has read.
pub fn cached_values_per_token(config: &Config) -> usize {
    let [_, decoder_layers] = config.depths();
    let heads = config.attention_heads();
    decoder_layers * (heads.key_width() + heads.value_width())
}

/// Returns how many hypotheses a core searches at once.
pub fn hypotheses_per_batch(config: &Config) -> usize {
    // A large model wants many hypotheses to share each pass over its weights. A small one wants
    // few enough for them to stay in the processor's cache.
    let fastest = (config.d_model / 2).clamp(64, 256);
    let fitting = MAX_CACHED_PER_STEP / cached_values_per_token(config);
    fastest.min(fitting)
}

/// Calls `work` on batches of the `items`, and returns its outputs in the order of the items.
///
/// `length` gives an item's tokens without EOS, and a core's batch has at most `max_items`. `work`
/// gets the back end to compute on, and returns one output for each item of its batch.
pub fn map<B: Backend, Item: Copy + Sync, Output: Send>(
    backend: &B,
    items: &[Item],
    length: fn(&Item) -> usize,
    max_items: usize,
    work: impl Fn(&B, &[Item]) -> Result<Vec<Output>> + Sync,
) -> Result<Vec<Output>> {
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&index| Reverse(length(&items[index])));
    let longest_first: Vec<Item> = order.iter().map(|&index| items[index]).collect();

    let factor = if backend.is_gpu() { GPU_FACTOR } else { 1 };
    let mut batches = Vec::new();
    let mut rest = longest_first.as_slice();
    while let Some(longest) = rest.first() {
        let items_for_a_core = (MAX_TOKENS / (length(longest) + 1)).min(max_items);
        let size = (factor * items_for_a_core).clamp(1, rest.len());
        let (batch, after) = rest.split_at(size);
        batches.push(batch);
        rest = after;
    }

    let outputs = backend.scope(|| {
        if backend.is_gpu() {
            run_on_gpu(backend, &batches, &work)
        } else {
            run_on_threads(backend, &batches, &work)
        }
    })?;
    let mut indexed: Vec<(usize, Output)> = order.into_iter().zip(outputs).collect();
    indexed.sort_by_key(|(index, _)| *index);
    Ok(indexed.into_iter().map(|(_, output)| output).collect())
}

/// Runs the batches one after another. A batch that does not fit in memory is run in halves.
fn run_on_gpu<B, Item, Output>(
    backend: &B,
    batches: &[&[Item]],
    work: &impl Fn(&B, &[Item]) -> Result<Vec<Output>>,
) -> Result<Vec<Output>> {
    let mut outputs = Vec::new();
    for batch in batches {
        match work(backend, batch) {
            Err(error) if error.kind == ErrorKind::OutOfMemory && batch.len() > 1 => {
                let (first_half, second_half) = batch.split_at(batch.len() / 2);
                outputs.extend(run_on_gpu(backend, &[first_half, second_half], work)?);
            }
            result => outputs.extend(result?),
        }
    }
    Ok(outputs)
}

/// Gives each thread whole batches. If there are too few for that, threads also share each batch.
fn run_on_threads<B: Backend, Item: Sync, Output: Send>(
    backend: &B,
    batches: &[&[Item]],
    work: &(impl Fn(&B, &[Item]) -> Result<Vec<Output>> + Sync),
) -> Result<Vec<Output>> {
    let has_batches_for_all = batches.len() >= 2 * rayon::current_num_threads();
    let run = |batch: &[Item]| {
        if has_batches_for_all {
            let thread = rayon::current_thread_index().unwrap_or(0);
            work(&backend.worker(thread), batch)
        } else {
            work(backend, batch)
        }
    };
    // The bridge hands out the batches in order, so the longest start first and the threads end
    // together. It returns the results in any order.
    let numbered_batches = batches.iter().enumerate().par_bridge();
    let mut results = numbered_batches
        .map(|(number, batch)| Ok((number, run(batch)?)))
        .collect::<Result<Vec<_>>>()?;
    results.sort_by_key(|(number, _)| *number);
    Ok(results
        .into_iter()
        .flat_map(|(_, outputs)| outputs)
        .collect())
}
