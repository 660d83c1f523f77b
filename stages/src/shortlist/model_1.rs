//! Learns how likely each target token is as the translation of each source token, by IBM Model 1.
//!
//! The model assumes that each target token translates one token of its source, or none. Rounds of
//! expectation maximisation then share each target token among the tokens that may explain it.

use pipe_messages::Result;

use crate::pairs::Pairs;

/// The rounds of expectation maximisation. Later ones hardly change which tokens are likeliest.
pub const ROUNDS: u64 = 5;

/// A less likely translation is forgotten after each round, which keeps the table small.
const LEAST_PROBABILITY: f32 = 1e-4;

/// Each target token gets at least this much from "no source token". So one whose explanations have
/// all been forgotten causes no division by zero.
const LEAST_TOTAL: f32 = 1e-9;

/// A target token, and its probability as the translation of some source token.
#[derive(Clone, Copy)]
pub struct Translation {
    pub token: u32,
    pub probability: f32,
}

/// Returns the translations of each source token, likeliest first. `after_round` may stop the work.
pub fn learn(
    pairs: &Pairs,
    vocabulary: usize,
    mut after_round: impl FnMut(u64) -> Result<()>,
) -> Result<Vec<Vec<Translation>>> {
    let mut model = Model::new(pairs, vocabulary);
    let mut table = None;
    for round in 1..=ROUNDS {
        table = Some(model.improve(table.as_deref()));
        after_round(round)?;
    }
    let mut table = table.unwrap_or_default();
    table.truncate(vocabulary);
    for translations in &mut table {
        translations.sort_by(|one, other| other.probability.total_cmp(&one.probability));
    }
    Ok(table)
}

/// The corpus, indexed by source token, and room to work on one source token at a time.
struct Model<'a> {
    pairs: &'a Pairs,
    /// For each source token, the pair of each of its occurrences. The last entry stands for no
    /// token at all, which every pair has once.
    occurrences: Vec<Vec<u32>>,
    /// Where each pair's target starts among the tokens of all targets, and where the last one ends.
    target_starts: Vec<usize>,
    /// A value for each target token. It is zero between uses.
    by_token: Vec<f32>,
}

impl<'a> Model<'a> {
    fn new(pairs: &'a Pairs, vocabulary: usize) -> Self {
        let mut occurrences = vec![Vec::new(); vocabulary + 1];
        let mut target_starts = vec![0];
        for (index, pair) in pairs.iter().enumerate() {
            for &token in pair.source {
                occurrences[token as usize].push(index as u32);
            }
            occurrences[vocabulary].push(index as u32);
            target_starts.push(target_starts[index] + pair.target.len());
        }
        Self {
            pairs,
            occurrences,
            target_starts,
            by_token: vec![0.0; vocabulary],
        }
    }

    /// Runs one round. The first has no `table` to start from, and takes all tokens to be alike.
    fn improve(&mut self, table: Option<&[Vec<Translation>]>) -> Vec<Vec<Translation>> {
        let totals = match table {
            Some(table) => self.totals(table),
            None => self.uniform_totals(),
        };
        (0..self.occurrences.len())
            .map(|source| {
                let earlier = table.map(|table| table[source].as_slice());
                self.translations_of(source, earlier, &totals)
            })
            .collect()
    }

    /// Returns what [`Self::totals`] would if every probability were 1.
    fn uniform_totals(&self) -> Vec<f32> {
        let mut totals = Vec::new();
        for pair in self.pairs.iter() {
            let explanations = (pair.source.len() + 1) as f32;
            totals.extend(std::iter::repeat_n(explanations, pair.target.len()));
        }
        totals
    }

    /// Returns, for each token of each target, the sum of its probabilities given each token of its
    /// source.
    fn totals(&mut self, table: &[Vec<Translation>]) -> Vec<f32> {
        let mut totals = vec![LEAST_TOTAL; self.target_starts[self.pairs.len()]];
        for (translations, occurrences) in table.iter().zip(&self.occurrences) {
            for translation in translations {
                self.by_token[translation.token as usize] = translation.probability;
            }
            for &pair in occurrences {
                let target = self.pairs.get(pair as usize).target;
                let own_totals = &mut totals[self.target_starts[pair as usize]..];
                for (total, &token) in own_totals.iter_mut().zip(target) {
                    *total += self.by_token[token as usize];
                }
            }
            for translation in translations {
                self.by_token[translation.token as usize] = 0.0;
            }
        }
        totals
    }

    /// Returns one source token's new translations, in the order of their ids.
    ///
    /// Its share of a target token is its `earlier` probability over that token's total.
    fn translations_of(
        &mut self,
        source: usize,
        earlier: Option<&[Translation]>,
        totals: &[f32],
    ) -> Vec<Translation> {
        let mut met_tokens = Vec::new();
        for &pair in &self.occurrences[source] {
            let target = self.pairs.get(pair as usize).target;
            let own_totals = &totals[self.target_starts[pair as usize]..];
            for (&token, total) in target.iter().zip(own_totals) {
                if self.by_token[token as usize] == 0.0 {
                    met_tokens.push(token);
                }
                self.by_token[token as usize] += total.recip();
            }
        }
        met_tokens.sort_unstable();

        let uniform = |&token: &u32| Translation {
            token,
            probability: 1.0,
        };
        let mut translations = match earlier {
            Some(earlier) => earlier.to_vec(),
            None => met_tokens.iter().map(uniform).collect(),
        };
        for translation in &mut translations {
            translation.probability *= self.by_token[translation.token as usize];
        }
        for token in met_tokens {
            self.by_token[token as usize] = 0.0;
        }

        let count: f32 = translations.iter().map(|one| one.probability).sum();
        for translation in &mut translations {
            translation.probability /= count;
        }
        translations.retain(|translation| translation.probability >= LEAST_PROBABILITY);
        translations.shrink_to_fit();
        translations
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_always_come_together_are_told_apart_by_their_other_pairs() {
        let [the, house, book, a, das, haus, buch, ein] = [0, 1, 2, 3, 4, 5, 6, 7];
        let mut pairs = Pairs::new();
        pairs.push(&[the, house], &[das, haus]);
        pairs.push(&[the, book], &[das, buch]);
        pairs.push(&[a, book], &[ein, buch]);

        let table = learn(&pairs, 8, |_| Ok(())).unwrap();

        let best: Vec<u32> = table[..4].iter().map(|row| row[0].token).collect();
        assert_eq!(best, [das, haus, buch, ein]);
        for row in &table[..4] {
            let total: f32 = row.iter().map(|one| one.probability).sum();
            assert!((total - 1.0).abs() < 1e-3);
        }
        assert!(table[4..].iter().all(Vec::is_empty));
    }
}
