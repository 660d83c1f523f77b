//! Tells from the model's attention which source tokens each token of a translation stands for.

use std::ops::Range;

use pipe_messages::Result;

use super::{Translation, Translator};
use crate::{AttentionKind, Pair};

/// How the tokens of a translation attend to those of its source.
pub struct Alignment {
    /// The bytes of the translation's text that each of its tokens wrote.
    pub target_spans: Vec<Range<usize>>,
    /// `[target tokens, source tokens]`. Each row sums to 1.
    weights: Vec<Vec<f32>>,
}

impl Alignment {
    /// Returns the share of a target token's attention that goes to some source tokens.
    pub fn share(&self, target_token: usize, source_tokens: Range<usize>) -> f32 {
        let row = self.weights[target_token].iter();
        row.take(source_tokens.end).skip(source_tokens.start).sum()
    }
}

impl Translator {
    /// Returns how many tokens the model reads for `text`, which may be the start of a source.
    pub fn count_source_tokens(&self, text: &str) -> Result<usize> {
        Ok(self.subwords.encode(text)?.len())
    }

    /// Aligns a translation with its source, by the mean of all heads' attention to the source.
    pub fn align(&self, translation: &Translation) -> Result<Alignment> {
        let source = &translation.source_ids;
        let target = &translation.hypothesis.ids;
        let config = self.network.config();
        // A prefix, language tokens and EOS draw much attention, and stand for no word.
        let first_column = config.source_start_ids.len() + config.prefix_ids.len();
        let first_row = config.forced_ids.len();

        let mut weights = vec![vec![0.0; source.len()]; target.len()];
        let mut maps = self.network.attention(Pair { source, target })?;
        maps.retain(|map| map.kind == AttentionKind::Cross);
        for map in maps {
            for (sums, row) in weights.iter_mut().zip(&map.weights[first_row..]) {
                for (sum, weight) in sums.iter_mut().zip(&row[first_column..]) {
                    *sum += weight;
                }
            }
        }
        balance(&mut weights, source.len());
        Ok(Alignment {
            target_spans: self.target_spans(translation)?,
            weights,
        })
    }

    fn target_spans(&self, translation: &Translation) -> Result<Vec<Range<usize>>> {
        let ids = &translation.hypothesis.ids;
        let mut spans = Vec::new();
        let mut start = 0;
        for count in 1..=ids.len() {
            let written = self.subwords.decode(&ids[..count])?;
            let end = translation
                .text
                .floor_char_boundary(written.len())
                .max(start);
            spans.push(start..end);
            start = end;
        }
        Ok(spans)
    }
}

/// Scales the columns to equal sums, and then each row to 1.
///
/// The first step takes the weight off tokens such as a full stop, to which every row attends.
fn balance(weights: &mut [Vec<f32>], columns: usize) {
    for column in 0..columns {
        let sum: f32 = weights.iter().map(|row| row[column]).sum();
        for row in weights.iter_mut() {
            row[column] /= sum.max(f32::MIN_POSITIVE);
        }
    }
    for row in weights {
        let sum: f32 = row.iter().sum();
        for weight in row {
            *weight /= sum.max(f32::MIN_POSITIVE);
        }
    }
}
