use std::ops::Range;

use pipe_contract::Result;
use pipe_ops::Sentences;

use crate::Config;

/// Ids without BOS or EOS.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub source: &'a [u32],
    pub target: &'a [u32],
}

/// The pairs of one update, in pieces that each go through the network at once.
pub struct Batch {
    pub(crate) pieces: Vec<Piece>,
}

#[derive(Default)]
pub(crate) struct Piece {
    /// Ends in EOS.
    pub source: Sentences,
    /// Starts with BOS.
    pub target: Sentences,
    /// For each row of `target`, the token after it.
    pub next_tokens: Vec<u32>,
}

impl Piece {
    /// Of its longer side.
    pub fn tokens(&self) -> usize {
        self.source.tokens().max(self.target.tokens())
    }

    fn part(&self, pairs: Range<usize>) -> Self {
        let rows = self.target.rows(pairs.start).start..self.target.rows(pairs.end - 1).end;
        let (source, target) = (self.source.part(pairs.clone()), self.target.part(pairs));
        Self { source, target, next_tokens: self.next_tokens[rows].to_vec() }
    }

    /// Gives `work` the piece, or its halves, quarters and so on, until each has at most `tokens` or is one pair.
    pub fn in_parts(&self, tokens: usize, work: &mut impl FnMut(&Self) -> Result<()>) -> Result<()> {
        let pairs = self.source.count();
        if self.tokens() <= tokens || pairs == 1 {
            return work(self);
        }
        [0..pairs / 2, pairs / 2..pairs].into_iter().try_for_each(|half| self.part(half).in_parts(tokens, work))
    }
}

impl Batch {
    /// Makes pieces of even size, each of about `piece_tokens` tokens a side or fewer.
    pub fn new(pairs: &[Pair], config: &Config, piece_tokens: usize) -> Self {
        let size = |pair: &Pair| pair.source.len().max(pair.target.len()) + 1;
        let total: usize = pairs.iter().map(size).sum();
        let share = total.div_ceil(total.div_ceil(piece_tokens).max(1));
        let (mut pieces, mut before, mut current) = (Vec::<Piece>::new(), 0, None);
        for (pair, place) in pairs.iter().zip(0..) {
            if current.replace(before / share) != Some(before / share) {
                pieces.push(Piece::default());
            }
            before += size(pair);
            let piece = pieces.last_mut().expect("the first pair opened a piece");
            piece.source.push(pair.source.iter().copied().chain([config.eos_id]), place, 0);
            piece.target.push([config.bos_id].into_iter().chain(pair.target.iter().copied()), place, 0);
            piece.next_tokens.extend(pair.target.iter().copied().chain([config.eos_id]));
        }
        Self { pieces }
    }

    /// With EOS.
    pub fn target_tokens(&self) -> usize {
        self.pieces.iter().map(|piece| piece.next_tokens.len()).sum()
    }
}
