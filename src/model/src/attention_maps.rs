//! The attention weights of one sentence pair, for a person to look at.
//!
//! The back ends never store the weights, so they are computed here from the queries and the keys.

use pipe_messages::Result;
use pipe_ops::{Backend, Heads};

use crate::batch::MicroBatch;
use crate::layers::{Attention, AttentionKind, Mode, SavedAttention};
use crate::pass::Pass;

/// The weights of one head of one attention.
pub struct AttentionMap {
    pub kind: AttentionKind,
    /// The layer's number, counted from 1.
    pub layer: usize,
    /// The head's number, counted from 1.
    pub head: usize,
    /// A row for each query, with a weight for each key that it can see.
    pub weights: Vec<Vec<f32>>,
}

/// Returns the maps of all heads, in the order in which they run, for a micro-batch of one pair.
pub fn of_pair<B: Backend>(pass: &Pass<B>, pair: &MicroBatch) -> Result<Vec<AttentionMap>> {
    let encoder = &pass.layout.encoder;
    let decoder = &pass.layout.decoder;
    // With every layer saved, as for a backward pass, they keep their queries and keys.
    let mode = Mode::Inference;
    let every_layer = Some(0);
    let encoder_context = pass.context(&pair.source, mode);
    let (encoded, saved_encoder) = encoder.forward(&encoder_context, every_layer)?;
    let decoder_context = pass.decoder_context(pair, &encoded, mode);
    let (_, saved_decoder) = decoder.forward(&decoder_context, every_layer)?;

    let mut maps = Vec::new();
    for (index, saved) in saved_encoder.layers.iter().enumerate() {
        let attention = &encoder.layers[index].self_attention.branch;
        maps.extend(of_attention(
            pass,
            index,
            attention,
            &saved.self_attention.branch,
        )?);
    }
    for (index, saved) in saved_decoder.layers.iter().enumerate() {
        let attention = &decoder.layers[index].self_attention.branch;
        maps.extend(of_attention(
            pass,
            index,
            attention,
            &saved.self_attention.branch,
        )?);
        let attention = &decoder.layers[index].cross_attention.branch;
        maps.extend(of_attention(
            pass,
            index,
            attention,
            &saved.cross_attention.branch,
        )?);
    }
    Ok(maps)
}

/// Returns a map for each head of one attention.
fn of_attention<B: Backend>(
    pass: &Pass<B>,
    layer_index: usize,
    attention: &Attention,
    saved: &SavedAttention<B::Matrix>,
) -> Result<Vec<AttentionMap>> {
    let Attention { kind, heads, .. } = *attention;
    let queries = saved.projected.queries().read(pass.backend, pass.weights)?;
    let query_stride = attention.projections.queries().weight.rows;
    let keys_values = saved
        .projected
        .keys_values()
        .read(pass.backend, pass.weights)?;
    let columns = saved.projected.key_value_columns(heads);
    let key_rows: Vec<&[f32]> = keys_values
        .chunks(columns.end)
        .map(|row| &row[columns.clone()])
        .collect();

    let positions = attention.relative_positions.as_ref();
    let biases = match positions {
        Some(positions) => pass.weights.read(positions.table)?,
        None => Vec::new(),
    };

    let mut maps = Vec::new();
    for head in 0..heads.count {
        let mut weights = Vec::new();
        for (position, query_row) in queries.chunks(query_stride).enumerate() {
            let visible_rows = match kind {
                AttentionKind::Decoder => &key_rows[..=position],
                AttentionKind::Encoder | AttentionKind::Cross => &key_rows[..],
            };
            let mut scores = scores(heads, head, query_row, visible_rows);
            if let Some(positions) = positions {
                for (key, score) in scores.iter_mut().enumerate() {
                    *score += biases[positions.index(head, position, key)];
                }
            }
            weights.push(softmax(&scores));
        }
        maps.push(AttentionMap {
            kind,
            layer: layer_index + 1,
            head: head + 1,
            weights,
        });
    }
    Ok(maps)
}

/// Returns the scaled dot product of one head's query with each of its keys.
fn scores(heads: Heads, head: usize, query_row: &[f32], key_rows: &[&[f32]]) -> Vec<f32> {
    let query = &query_row[heads.key_columns(head)];
    let mut scores = Vec::new();
    for key_row in key_rows {
        let key = &key_row[heads.key_columns(head)];
        let dot_product: f32 = key.iter().zip(query).map(|(k, q)| k * q).sum();
        scores.push(heads.scale() * dot_product);
    }
    scores
}

fn softmax(scores: &[f32]) -> Vec<f32> {
    let largest = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let terms: Vec<f32> = scores.iter().map(|score| (score - largest).exp()).collect();
    let sum: f32 = terms.iter().sum();
    terms.iter().map(|term| term / sum).collect()
}
