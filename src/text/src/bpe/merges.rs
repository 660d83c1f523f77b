//! Finds the merges of byte-pair encoding. It makes the choices of Hugging Face's trainer, in a
//! fraction of the time and memory.
//!
//! A *sequence* is the tokens of one distinct pre-token, with the number of times that it occurs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use ahash::AHashMap;

/// The ids of two neighbouring tokens.
pub type Pair = [u32; 2];

/// Before a sequence's tokens stand the high and the low half of its count, and its length.
const HEADER_LENGTH: usize = 3;

/// How often a pair occurs, and the offsets of the sequences that have had it.
#[derive(Clone, Default)]
struct Occurrences {
    count: u64,
    sequences: Vec<u32>,
}

impl Occurrences {
    fn add(&mut self, sequence: u32, count: u64) {
        self.count += count;
        if self.sequences.last() != Some(&sequence) {
            self.sequences.push(sequence);
        }
    }
}

/// The tokens that one merge found on one side of its pair. A list by token spares a hash for each
/// occurrence.
#[derive(Default)]
struct Neighbours {
    by_token: Vec<Occurrences>,
    /// The tokens whose entries are not empty.
    seen: Vec<u32>,
}

impl Neighbours {
    fn make_room_for(&mut self, token: u32) {
        self.by_token
            .resize(token as usize + 1, Occurrences::default());
    }

    fn add(&mut self, token: u32, sequence: u32, count: u64) {
        let occurrences = &mut self.by_token[token as usize];
        if occurrences.count == 0 {
            self.seen.push(token);
        }
        occurrences.add(sequence, count);
    }

    /// Returns each neighbour with its occurrences, and leaves the list empty.
    fn drain(&mut self) -> impl Iterator<Item = (u32, Occurrences)> {
        self.seen.drain(..).map(|token| {
            let occurrences = std::mem::take(&mut self.by_token[token as usize]);
            (token, occurrences)
        })
    }
}

/// Merges the most frequent pair of tokens, again and again.
#[derive(Default)]
pub struct Merger {
    /// Every sequence with its header, one after another.
    sequences: Vec<u32>,
    pairs: AHashMap<Pair, Occurrences>,
    /// The most frequent pair comes first, and ties go by the ids. Counts only fall, so a stale one
    /// is renewed when it comes to the top.
    queue: BinaryHeap<(u64, Reverse<Pair>)>,
    left_neighbours: Neighbours,
    right_neighbours: Neighbours,
}

impl Merger {
    /// Adds a sequence that occurs `count` times. Returns false if its offset would not fit in 32
    /// bits.
    pub fn add(&mut self, tokens: &[u32], count: u64) -> bool {
        let end = self.sequences.len() + HEADER_LENGTH + tokens.len();
        if u32::try_from(end).is_err() {
            return false;
        }
        let offset = self.sequences.len() as u32;
        let header = [(count >> 32) as u32, count as u32, tokens.len() as u32];
        self.sequences.extend(header);
        self.sequences.extend(tokens);
        for pair in tokens.windows(2) {
            let occurrences = self.pairs.entry([pair[0], pair[1]]).or_default();
            occurrences.add(offset, count);
        }
        true
    }

    /// Returns the merges in their order. The first makes the token `first_token`, and so on.
    pub fn merges(mut self, first_token: u32) -> impl Iterator<Item = Pair> {
        for (pair, occurrences) in &self.pairs {
            self.queue.push((occurrences.count, Reverse(*pair)));
        }
        (first_token..).map_while(move |token| {
            let pair = self.pop_most_frequent()?;
            self.merge(pair, token);
            Some(pair)
        })
    }

    fn pop_most_frequent(&mut self) -> Option<Pair> {
        loop {
            let (queued_count, Reverse(pair)) = self.queue.pop()?;
            let Some(occurrences) = self.pairs.get(&pair) else {
                continue;
            };
            if occurrences.count == queued_count {
                return Some(pair);
            }
            self.queue.push((occurrences.count, Reverse(pair)));
        }
    }

    /// Replaces `pair` with `token` everywhere, and updates the counts of the pairs around it.
    fn merge(&mut self, pair: Pair, token: u32) {
        self.left_neighbours.make_room_for(token);
        self.right_neighbours.make_room_for(token);
        let merged = self.pairs.remove(&pair).unwrap_or_default();
        for sequence in merged.sequences {
            self.merge_in_sequence(sequence, pair, token);
        }

        // In `a b a b`, the first merge makes `ab a` and the second unmakes it. So counts rise
        // before any falls.
        let mut decrements = Vec::new();
        let mut replace = |old: Pair, new: Pair, occurrences: Occurrences| {
            decrements.push((old, occurrences.count));
            self.queue.push((occurrences.count, Reverse(new)));
            self.pairs.insert(new, occurrences);
        };
        for (left, occurrences) in self.left_neighbours.drain() {
            replace([left, pair[0]], [left, token], occurrences);
        }
        for (right, occurrences) in self.right_neighbours.drain() {
            replace([pair[1], right], [token, right], occurrences);
        }
        for (old, count) in decrements {
            self.subtract(old, count);
        }
    }

    fn subtract(&mut self, pair: Pair, count: u64) {
        if let Entry::Occupied(mut entry) = self.pairs.entry(pair) {
            entry.get_mut().count -= count;
            if entry.get().count == 0 {
                entry.remove();
            }
        }
    }

    /// Shortens one sequence in place, and notes the neighbours of each merged pair.
    fn merge_in_sequence(&mut self, sequence: u32, pair: Pair, token: u32) {
        let (header, rest) = self.sequences[sequence as usize..].split_at_mut(HEADER_LENGTH);
        let count = u64::from(header[0]) << 32 | u64::from(header[1]);
        let tokens = &mut rest[..header[2] as usize];
        let mut read = 0;
        let mut written = 0;
        while read < tokens.len() {
            if tokens[read..].starts_with(&pair) {
                if let Some(left) = tokens[..written].last() {
                    self.left_neighbours.add(*left, sequence, count);
                }
                if let Some(right) = tokens.get(read + 2) {
                    self.right_neighbours.add(*right, sequence, count);
                }
                tokens[written] = token;
                read += 2;
            } else {
                tokens[written] = tokens[read];
                read += 1;
            }
            written += 1;
        }
        header[2] = written as u32;
    }
}
