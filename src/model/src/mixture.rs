//! The next token by one decoder, or by the mean of an ensemble's probabilities.

use pipe_contract::Result;
use pipe_ops::{Backend, Candidate, Choice};

use crate::incremental::Incremental;
use crate::search::{Extension, NextTokens};

pub struct Mixture<'a, B: Backend> {
    pub members: Vec<Incremental<'a, B>>,
    pub choice: Choice<'a>,
}

impl<B: Backend> Mixture<'_, B> {
    /// `[extensions, vocabulary]`
    pub fn probabilities(&mut self, extensions: &[Extension]) -> Result<Vec<f32>> {
        let (count, mut means) = (self.members.len() as f32, Vec::new());
        for member in &mut self.members {
            let mut logits = member.logits(extensions)?;
            let size = logits.len() / extensions.len();
            // Never 0, so that a search can always end.
            means.resize(logits.len(), f32::MIN_POSITIVE);
            for (row, means) in logits.chunks_mut(size).zip(means.chunks_mut(size)) {
                let largest = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
                row.iter_mut().for_each(|logit| *logit = (*logit - largest).exp());
                let share = (count * row.iter().sum::<f32>()).recip();
                means.iter_mut().zip(row).for_each(|(mean, term)| *mean += share * *term);
            }
        }
        Ok(means)
    }

    /// The `count` likeliest tokens of a row that may be written, EOS aside, in no order.
    pub fn likeliest(&self, row: &[f32], count: usize) -> Vec<(u32, f32)> {
        let Choice { end, limit, banned, .. } = self.choice;
        let is_offered = |(token, _): &(u32, f32)| *token != end && !banned.contains(token);
        let mut offered: Vec<_> = (0..).zip(row.iter().copied()).take(limit).filter(is_offered).collect();
        if count < offered.len() {
            offered.select_nth_unstable_by(count, likelier_first);
            offered.truncate(count);
        }
        offered
    }
}

pub fn likelier_first(one: &(u32, f32), other: &(u32, f32)) -> std::cmp::Ordering {
    other.1.total_cmp(&one.1).then(one.0.cmp(&other.0))
}

impl<B: Backend> NextTokens for Mixture<'_, B> {
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>> {
        if let [alone] = &mut self.members[..] {
            return alone.best_tokens(extensions, Choice { others, ..self.choice });
        }
        let (probabilities, end) = (self.probabilities(extensions)?, self.choice.end);
        let of_row = |row: &[f32]| {
            let mut best = self.likeliest(row, others);
            best.sort_by(likelier_first);
            best.resize(others, (end, 0.0));
            [(end, row[end as usize])]
                .into_iter()
                .chain(best)
                .map(|(token, share)| Candidate { token, log_prob: share.ln() })
        };
        Ok(probabilities.chunks(probabilities.len() / extensions.len()).flat_map(of_row).collect())
    }
}
