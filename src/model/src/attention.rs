//! The attention weights of one pair, to look at. The back ends never store them, so they are worked out here.

use pipe_messages::Result;
use pipe_ops::{Backend, Heads};

use crate::batch::MicroBatch;
use crate::layout::Keys;
use crate::pass::Pass;

/// One head's weights.
pub struct AttentionMap {
    pub over: Keys,
    /// Both from 1.
    pub layer: usize,
    pub head: usize,
    /// A row for each query.
    pub weights: Vec<Vec<f32>>,
}

impl Keys {
    /// As tables name the attention over them.
    pub fn name(self) -> &'static str {
        match self {
            Self::OwnSentence => "encoder",
            Self::EarlierPositions => "decoder",
            Self::Source => "cross",
        }
    }
}

pub fn maps<B: Backend>(pass: &Pass<B>, piece: &MicroBatch) -> Result<Vec<AttentionMap>> {
    let (heads, mut maps) = (pass.layout.heads, Vec::<AttentionMap>::new());
    for (over, queries, keys_values) in pass.projections(piece)? {
        let (queries, keys_values) = (
            pass.backend.read_matrix(&queries)?,
            pass.backend.read_matrix(&keys_values)?,
        );
        let layer = 1 + maps.iter().filter(|map| map.over == over).count() / heads.count;
        for head in 0..heads.count {
            let row = |(position, query)| {
                let visible = if over == Keys::EarlierPositions {
                    position + 1
                } else {
                    usize::MAX
                };
                weights(heads, head, query, &keys_values, visible)
            };
            let weights = queries
                .chunks(heads.key_width())
                .enumerate()
                .map(row)
                .collect();
            maps.push(AttentionMap {
                over,
                layer,
                head: head + 1,
                weights,
            });
        }
    }
    Ok(maps)
}

/// Over the first `visible` keys.
fn weights(
    heads: Heads,
    head: usize,
    query: &[f32],
    keys_values: &[f32],
    visible: usize,
) -> Vec<f32> {
    let query = &query[heads.key_columns(head)];
    let score = |row: &[f32]| {
        heads.scale()
            * row[heads.key_columns(head)]
                .iter()
                .zip(query)
                .map(|(k, q)| k * q)
                .sum::<f32>()
    };
    let scores: Vec<f32> = keys_values
        .chunks(heads.key_width() + heads.value_width())
        .take(visible)
        .map(score)
        .collect();
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let sum: f32 = scores.iter().map(|score| (score - largest).exp()).sum();
    scores
        .iter()
        .map(|score| (score - largest).exp() / sum)
        .collect()
}
