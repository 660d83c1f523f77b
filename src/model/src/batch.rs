//! The sentence pairs of one update, shared among the ranks and packed into micro-batches.

use std::iter::once;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use pipe_messages::Result;
use pipe_ops::Sentences;

use crate::Config;

/// A source sentence and its translation, as token ids without BOS or EOS.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub source: &'a [u32],
    pub target: &'a [u32],
}

impl Pair<'_> {
    /// Returns the number of tokens of the longer side, with EOS.
    fn tokens(&self) -> usize {
        self.source.len().max(self.target.len()) + 1
    }
}

/// The pairs that go through the network at once, packed with no padding.
#[derive(Default)]
pub(crate) struct MicroBatch {
    /// The encoder's input. Each sentence ends in EOS.
    pub source: Sentences,
    /// The decoder's input. Each sentence starts with BOS and any forced tokens.
    pub target: Sentences,
    /// For each token of `target`, the token after it, which the decoder must predict.
    pub next_tokens: Vec<u32>,
}

impl MicroBatch {
    /// Returns the number of tokens of the longer side.
    pub fn tokens(&self) -> usize {
        self.source.tokens().max(self.target.tokens())
    }

    /// Returns the number of pairs.
    pub fn pair_count(&self) -> usize {
        self.source.count()
    }

    /// Calls `work` on the micro-batch, or on its halves, quarters and so on, until each part has
    /// at most `max_tokens` or is a single pair.
    pub fn for_each_part(
        &self,
        max_tokens: usize,
        work: &mut impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let pairs = self.pair_count();
        if self.tokens() <= max_tokens || pairs == 1 {
            return work(self);
        }
        for half in [0..pairs / 2, pairs / 2..pairs] {
            self.part(half).for_each_part(max_tokens, work)?;
        }
        Ok(())
    }

    /// Returns the pairs, followed by a copy of each that has other dropout masks.
    pub fn doubled(&self) -> Self {
        Self {
            source: self.source.doubled(),
            target: self.target.doubled(),
            next_tokens: self.next_tokens.repeat(2),
        }
    }

    /// Appends a pair. Its `index` in the whole update decides its dropout masks.
    fn push(&mut self, pair: Pair, index: u32, config: &Config) {
        let target = config.forced_ids.iter().chain(pair.target).copied();
        let bos = once(config.bos_id);
        let eos = [config.eos_id];
        self.source
            .push(config.framed_source(pair.source), index, 0);
        self.target.push(bos.chain(target.clone()), index, 0);
        self.next_tokens.extend(target.chain(eos));
    }

    /// Returns a copy of some of the pairs.
    fn part(&self, pairs: Range<usize>) -> Self {
        let first_token = self.target.rows(pairs.start).start;
        let end_token = self.target.rows(pairs.end - 1).end;
        Self {
            source: self.source.part(pairs.clone()),
            target: self.target.part(pairs),
            next_tokens: self.next_tokens[first_token..end_token].to_vec(),
        }
    }
}

/// One rank's share of an update's pairs, in micro-batches.
pub struct Batch {
    micro_batches: Vec<MicroBatch>,
    target_tokens: usize,
    payload: Vec<u32>,
    /// How many of this rank's pairs have been through the backward pass.
    pairs_done: AtomicUsize,
}

impl Batch {
    /// Packs all `pairs` into micro-batches of even size, each of about `micro_batch_tokens` a side
    /// or fewer.
    pub fn new(pairs: &[Pair], config: &Config, micro_batch_tokens: usize) -> Self {
        Self::of_share(pairs, 0..pairs.len(), config, micro_batch_tokens)
    }

    /// Packs rank 0's share of the `pairs`, and keeps the payload from which the other ranks take
    /// theirs.
    pub fn shared(
        pairs: &[Pair],
        config: &Config,
        micro_batch_tokens: usize,
        rank_count: usize,
    ) -> Self {
        let share = share_of_rank(pairs, 0, rank_count);
        let mut batch = Self::of_share(pairs, share, config, micro_batch_tokens);
        if rank_count > 1 {
            batch.payload = encode_payload(pairs, micro_batch_tokens);
        }
        batch
    }

    /// Packs another rank's share, given the [`Self::payload`] of rank 0's batch.
    pub(crate) fn from_payload(
        payload: &[u32],
        config: &Config,
        rank: usize,
        rank_count: usize,
    ) -> Self {
        let (pairs, micro_batch_tokens) = decode_payload(payload);
        let share = share_of_rank(&pairs, rank, rank_count);
        Self::of_share(&pairs, share, config, micro_batch_tokens)
    }

    /// Makes one micro-batch of pairs that each come with an index, which decides their dropout
    /// masks.
    pub(crate) fn with_indices(pairs: &[(Pair, u32)], config: &Config) -> Self {
        let mut micro_batch = MicroBatch::default();
        for &(pair, index) in pairs {
            micro_batch.push(pair, index, config);
        }
        let target_tokens = micro_batch.target.tokens();
        Self::of_micro_batches(vec![micro_batch], target_tokens)
    }

    /// Packs `pairs[share]`. Each pair keeps its index in the whole update, so its dropout masks do
    /// not depend on the number of ranks.
    fn of_share(
        pairs: &[Pair],
        share: Range<usize>,
        config: &Config,
        micro_batch_tokens: usize,
    ) -> Self {
        let tokens: usize = pairs[share.clone()].iter().map(Pair::tokens).sum();
        let wanted_count = tokens.div_ceil(micro_batch_tokens).max(1);
        let even_size = tokens.div_ceil(wanted_count);

        // The tokens are cut into stretches of `even_size`. The pairs that start in one stretch
        // make a micro-batch.
        let mut micro_batches: Vec<MicroBatch> = Vec::new();
        let mut tokens_before = 0;
        let mut last_stretch = None;
        for index in share {
            let stretch = tokens_before / even_size;
            if last_stretch != Some(stretch) {
                micro_batches.push(MicroBatch::default());
                last_stretch = Some(stretch);
            }
            let current = micro_batches
                .last_mut()
                .expect("the first pair opened a micro-batch");
            current.push(pairs[index], index as u32, config);
            tokens_before += pairs[index].tokens();
        }
        let added = config.forced_ids.len() + 1;
        let target_tokens = pairs.iter().map(|pair| pair.target.len() + added).sum();
        Self::of_micro_batches(micro_batches, target_tokens)
    }

    fn of_micro_batches(micro_batches: Vec<MicroBatch>, target_tokens: usize) -> Self {
        Self {
            micro_batches,
            target_tokens,
            payload: Vec::new(),
            pairs_done: AtomicUsize::new(0),
        }
    }

    /// Returns the number of target tokens of all ranks together, with EOS.
    pub fn target_tokens(&self) -> usize {
        self.target_tokens
    }

    /// Returns how much of the update that is running on this batch is done, from 0 to 1.
    pub fn share_done(&self) -> f64 {
        self.pairs_done.load(Ordering::Relaxed) as f64 / self.pair_count().max(1) as f64
    }

    /// Returns this rank's micro-batches. There are none if its share has no pair.
    pub(crate) fn micro_batches(&self) -> &[MicroBatch] {
        &self.micro_batches
    }

    /// Returns what rank 0 sends to the other ranks. It is empty unless [`Self::shared`] made the
    /// batch for several.
    pub(crate) fn payload(&self) -> &[u32] {
        &self.payload
    }

    /// Returns the number of pairs in this rank's share.
    pub(crate) fn pair_count(&self) -> usize {
        self.micro_batches()
            .iter()
            .map(MicroBatch::pair_count)
            .sum()
    }

    /// Returns the tokens of the largest micro-batch that has more than one pair, or 0 if there is
    /// none.
    pub(crate) fn largest_splittable_tokens(&self) -> usize {
        self.micro_batches()
            .iter()
            .filter(|micro_batch| micro_batch.pair_count() > 1)
            .map(MicroBatch::tokens)
            .max()
            .unwrap_or(0)
    }

    /// Sets [`Self::share_done`] back to 0.
    pub(crate) fn reset_progress(&self) {
        self.pairs_done.store(0, Ordering::Relaxed);
    }

    /// Records that some more pairs have been through the backward pass.
    pub(crate) fn add_progress(&self, pairs: usize) {
        self.pairs_done.fetch_add(pairs, Ordering::Relaxed);
    }
}

/// Returns the indices of the pairs that `rank` trains on. All ranks get about as many tokens.
fn share_of_rank(pairs: &[Pair], rank: usize, rank_count: usize) -> Range<usize> {
    first_pair_of_rank(pairs, rank, rank_count)..first_pair_of_rank(pairs, rank + 1, rank_count)
}

/// A pair belongs to the rank in whose even share of the tokens its middle token lies.
fn first_pair_of_rank(pairs: &[Pair], rank: usize, rank_count: usize) -> usize {
    let total: usize = pairs.iter().map(Pair::tokens).sum();
    let mut tokens_before = 0;
    for (index, pair) in pairs.iter().enumerate() {
        let middle = tokens_before + pair.tokens() / 2;
        if middle * rank_count >= total * rank {
            return index;
        }
        tokens_before += pair.tokens();
    }
    pairs.len()
}

/// The payload is the size of a micro-batch, and then the length and the ids of each source and
/// each target in turn.
fn encode_payload(pairs: &[Pair], micro_batch_tokens: usize) -> Vec<u32> {
    let mut payload = vec![u32::try_from(micro_batch_tokens).unwrap_or(u32::MAX)];
    for pair in pairs {
        for sentence in [pair.source, pair.target] {
            payload.push(sentence.len() as u32);
            payload.extend_from_slice(sentence);
        }
    }
    payload
}

/// Returns the pairs and the size of a micro-batch.
fn decode_payload(payload: &[u32]) -> (Vec<Pair<'_>>, usize) {
    let micro_batch_tokens = payload[0] as usize;
    let mut rest = &payload[1..];
    let mut pairs = Vec::new();
    while let Some(pair) = take_pair(&mut rest) {
        pairs.push(pair);
    }
    (pairs, micro_batch_tokens)
}

fn take_pair<'a>(rest: &mut &'a [u32]) -> Option<Pair<'a>> {
    let source = take_sentence(rest)?;
    let target = take_sentence(rest)?;
    Some(Pair { source, target })
}

fn take_sentence<'a>(rest: &mut &'a [u32]) -> Option<&'a [u32]> {
    let length = *rest.split_off_first()? as usize;
    rest.split_off(..length)
}
