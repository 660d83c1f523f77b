use std::mem::replace;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use pipe_messages::Result;
use pipe_ops::Sentences;

use crate::Config;

/// Ids without BOS or EOS.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub source: &'a [u32],
    pub target: &'a [u32],
}

/// One rank's share of an update's pairs, in pieces that each go through the network at once.
pub struct Batch {
    pub(crate) pieces: Vec<MicroBatch>,
    target_tokens: usize,
    /// For the other ranks: the size of a piece, and then each side's length and ids.
    pub(crate) rows: Vec<u32>,
    /// How many of this rank's pairs have been through the backward pass.
    pub(crate) pairs_done: AtomicUsize,
}

#[derive(Default)]
pub(crate) struct MicroBatch {
    /// Ends in EOS.
    pub source: Sentences,
    /// Starts with BOS.
    pub target: Sentences,
    /// For each row of `target`, the token after it.
    pub next_tokens: Vec<u32>,
}

impl MicroBatch {
    /// Of its longer side.
    pub fn tokens(&self) -> usize {
        self.source.tokens().max(self.target.tokens())
    }

    fn push(&mut self, pair: Pair, place: u32, config: &Config) {
        self.source
            .push(pair.source.iter().copied().chain([config.eos_id]), place, 0);
        self.target.push(
            [config.bos_id]
                .into_iter()
                .chain(pair.target.iter().copied()),
            place,
            0,
        );
        self.next_tokens
            .extend(pair.target.iter().copied().chain([config.eos_id]));
    }

    fn part(&self, pairs: Range<usize>) -> Self {
        let rows = self.target.rows(pairs.start).start..self.target.rows(pairs.end - 1).end;
        let (source, target) = (self.source.part(pairs.clone()), self.target.part(pairs));
        Self {
            source,
            target,
            next_tokens: self.next_tokens[rows].to_vec(),
        }
    }

    /// Gives `work` the piece, or its halves, quarters and so on, until each has at most `tokens` or is one pair.
    pub fn in_parts(
        &self,
        tokens: usize,
        work: &mut impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let pairs = self.source.count();
        if self.tokens() <= tokens || pairs == 1 {
            return work(self);
        }
        [0..pairs / 2, pairs / 2..pairs]
            .into_iter()
            .try_for_each(|half| self.part(half).in_parts(tokens, work))
    }
}

fn size(pair: &Pair) -> usize {
    pair.source.len().max(pair.target.len()) + 1
}

/// The places of the pairs of one of several ranks. Each has about as many tokens.
fn share_of(pairs: &[Pair], (rank, ranks): (usize, usize)) -> Range<usize> {
    let total: usize = pairs.iter().map(size).sum();
    let start = |rank: usize| {
        let middles = pairs.iter().map(size).scan(0, |before, size| {
            Some(replace(before, *before + size) + size / 2)
        });
        middles
            .take_while(|middle| middle * ranks < total * rank)
            .count()
    };
    start(rank)..start(rank + 1)
}

impl Batch {
    /// Makes pieces of even size, each of about `piece_tokens` tokens a side or fewer.
    pub fn new(pairs: &[Pair], config: &Config, micro_batch_tokens: usize) -> Self {
        Self::of_places(pairs, 0..pairs.len(), config, micro_batch_tokens)
    }

    /// Rank 0's share.
    pub fn shared(
        pairs: &[Pair],
        config: &Config,
        micro_batch_tokens: usize,
        ranks: usize,
    ) -> Self {
        let mut batch = Self::of_places(
            pairs,
            share_of(pairs, (0, ranks)),
            config,
            micro_batch_tokens,
        );
        if ranks > 1 {
            batch
                .rows
                .push(micro_batch_tokens.try_into().unwrap_or(u32::MAX));
            for side in pairs.iter().flat_map(|pair| [pair.source, pair.target]) {
                batch.rows.extend([side.len() as u32].iter().chain(side));
            }
        }
        batch
    }

    /// Another rank's share.
    pub(crate) fn from_rows(rows: &[u32], config: &Config, rank_and_count: (usize, usize)) -> Self {
        let (micro_batch_tokens, mut rest) = (rows[0] as usize, &rows[1..]);
        let mut side = || {
            let length = *rest.split_off_first()? as usize;
            rest.split_off(..length)
        };
        let pairs: Vec<_> = std::iter::from_fn(|| {
            Some(Pair {
                source: side()?,
                target: side()?,
            })
        })
        .collect();
        Self::of_places(
            &pairs,
            share_of(&pairs, rank_and_count),
            config,
            micro_batch_tokens,
        )
    }

    /// A pair keeps its place in the whole update, which decides its dropout masks.
    fn of_places(
        pairs: &[Pair],
        places: Range<usize>,
        config: &Config,
        micro_batch_tokens: usize,
    ) -> Self {
        let total: usize = pairs[places.clone()].iter().map(size).sum();
        let share = total.div_ceil(total.div_ceil(micro_batch_tokens).max(1));
        let (mut pieces, mut before, mut current) = (Vec::<MicroBatch>::new(), 0, None);
        for (pair, place) in pairs.iter().zip(0..).take(places.end).skip(places.start) {
            if current.replace(before / share) != Some(before / share) {
                pieces.push(MicroBatch::default());
            }
            before += size(pair);
            pieces
                .last_mut()
                .expect("the first pair opened a piece")
                .push(*pair, place, config);
        }
        let target_tokens = pairs.iter().map(|pair| pair.target.len() + 1).sum();
        Self {
            pieces,
            target_tokens,
            rows: Vec::new(),
            pairs_done: AtomicUsize::new(0),
        }
    }

    /// Makes one micro-batch of pairs whose places, and so whose dropout masks, are given.
    pub(crate) fn with_places(pairs: &[(Pair, u32)], config: &Config) -> Self {
        let mut piece = MicroBatch::default();
        for &(pair, place) in pairs {
            piece.push(pair, place, config);
        }
        let target_tokens = piece.target.tokens();
        Self {
            pieces: vec![piece],
            target_tokens,
            rows: Vec::new(),
            pairs_done: AtomicUsize::new(0),
        }
    }

    /// Returns how much of the update that is running on this batch is done, from 0 to 1.
    pub fn share_done(&self) -> f64 {
        let pairs: usize = self.pieces.iter().map(|piece| piece.source.count()).sum();
        self.pairs_done.load(Ordering::Relaxed) as f64 / pairs.max(1) as f64
    }

    /// With EOS, over all ranks.
    pub fn target_tokens(&self) -> usize {
        self.target_tokens
    }
}
