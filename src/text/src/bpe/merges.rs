//! Byte-pair merging. It makes the choices of Hugging Face's trainer, in a fraction of the time and memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use ahash::AHashMap;

pub type Pair = [u32; 2];

/// A piece's two halves of its count, and its length, stand before its tokens.
const HEADER: usize = 3;

/// How often a pair occurs, and where the pieces that had it start.
#[derive(Clone, Default)]
struct Occurrences {
    count: u64,
    pieces: Vec<u32>,
}

impl Occurrences {
    fn add(&mut self, piece: u32, count: u64) {
        self.count += count;
        if self.pieces.last() != Some(&piece) {
            self.pieces.push(piece);
        }
    }
}

/// The tokens that one merge found on one side of its pair. A list by token spares a hash for each occurrence.
#[derive(Default)]
struct Neighbours {
    by_token: Vec<Occurrences>,
    seen: Vec<u32>,
}

impl Neighbours {
    fn add(&mut self, token: u32, piece: u32, count: u64) {
        let found = &mut self.by_token[token as usize];
        if found.count == 0 {
            self.seen.push(token);
        }
        found.add(piece, count);
    }

    fn drain(&mut self) -> impl Iterator<Item = (u32, Occurrences)> {
        self.seen
            .drain(..)
            .map(|token| (token, std::mem::take(&mut self.by_token[token as usize])))
    }
}

#[derive(Default)]
pub struct Merger {
    /// Every piece, one after another.
    pieces: Vec<u32>,
    pairs: AHashMap<Pair, Occurrences>,
    /// Most frequent first, and then by tokens. Counts only fall, so a stale one is renewed when it comes to the top.
    queue: BinaryHeap<(u64, Reverse<Pair>)>,
    neighbours: [Neighbours; 2],
}

impl Merger {
    /// False if there is no room for it.
    pub fn add(&mut self, tokens: &[u32], count: u64) -> bool {
        let Ok(end) = u32::try_from(self.pieces.len() + HEADER + tokens.len()) else {
            return false;
        };
        let start = end - (HEADER + tokens.len()) as u32;
        self.pieces
            .extend([(count >> 32) as u32, count as u32, tokens.len() as u32]);
        self.pieces.extend(tokens);
        tokens.windows(2).for_each(|pair| {
            self.pairs
                .entry([pair[0], pair[1]])
                .or_default()
                .add(start, count)
        });
        true
    }

    /// The merges in their order. They make the tokens from `first_token` on.
    pub fn merges(mut self, first_token: u32) -> impl Iterator<Item = Pair> {
        self.queue = self
            .pairs
            .iter()
            .map(|(pair, found)| (found.count, Reverse(*pair)))
            .collect();
        (first_token..).map_while(move |token| {
            self.most_frequent()
                .inspect(|pair| self.merge(*pair, token))
        })
    }

    fn most_frequent(&mut self) -> Option<Pair> {
        loop {
            let (queued, Reverse(pair)) = self.queue.pop()?;
            match self.pairs.get(&pair) {
                Some(found) if found.count == queued => return Some(pair),
                Some(found) => self.queue.push((found.count, Reverse(pair))),
                None => {}
            }
        }
    }

    fn merge(&mut self, pair: Pair, token: u32) {
        self.neighbours.iter_mut().for_each(|side| {
            side.by_token
                .resize(token as usize + 1, Occurrences::default())
        });
        for piece in self.pairs.remove(&pair).unwrap_or_default().pieces {
            self.merge_in(piece, pair, token);
        }
        // In `a b a b`, the first merge makes `ab a` and the second unmakes it. So gains come before losses.
        let [before, after] = &mut self.neighbours;
        let before = before
            .drain()
            .map(|(left, found)| ([left, pair[0]], [left, token], found));
        let after = after
            .drain()
            .map(|(right, found)| ([pair[1], right], [token, right], found));
        let mut losses = Vec::new();
        for (lost, gained, found) in before.chain(after) {
            losses.push((lost, found.count));
            self.queue.push((found.count, Reverse(gained)));
            self.pairs.insert(gained, found);
        }
        for (lost, count) in losses {
            if let Entry::Occupied(mut entry) = self.pairs.entry(lost) {
                entry.get_mut().count -= count;
                if entry.get().count == 0 {
                    entry.remove();
                }
            }
        }
    }

    fn merge_in(&mut self, piece: u32, pair: Pair, token: u32) {
        let (header, rest) = self.pieces[piece as usize..].split_at_mut(HEADER);
        let (count, tokens) = (
            u64::from(header[0]) << 32 | u64::from(header[1]),
            &mut rest[..header[2] as usize],
        );
        let (mut read, mut written) = (0, 0);
        while read < tokens.len() {
            if tokens[read..].starts_with(&pair) {
                tokens[..written]
                    .last()
                    .inspect(|left| self.neighbours[0].add(**left, piece, count));
                tokens
                    .get(read + 2)
                    .inspect(|right| self.neighbours[1].add(**right, piece, count));
                (tokens[written], read) = (token, read + 2);
            } else {
                (tokens[written], read) = (tokens[read], read + 1);
            }
            written += 1;
        }
        header[2] = written as u32;
    }
}
