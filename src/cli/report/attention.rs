//! A few sentences' attention weights, small enough for a page.

use std::path::Path;

use pipe_machine::Machine;
use pipe_messages::{Error, Result};
use pipe_model::{AttentionMap, Precision, Runtime, Translator};
use pipe_stages::Translated;
use serde_json::{Value, json};

use crate::screen;

const SENTENCES: usize = 4;
/// A source of about this many words makes a readable picture.
const GOOD_LENGTH: usize = 10;

pub fn of(
    model: &Path,
    text: &Translated,
    wanted: &[usize],
    machine: &Machine,
) -> Result<Vec<Value>> {
    let translator = Translator::open(
        &[model],
        &Runtime::new(machine, Some(Precision::F32), &screen::Warnings)?,
    )?;
    let draw = |&id: &usize| {
        let source = text.sources.get(id).ok_or_else(|| {
            Error::usage(format!(
                "--sentences {id}: the ids go from 0 to {}",
                text.sources.len() - 1
            ))
        })?;
        let attended = translator
            .attention(source, &text.hypotheses[id])
            .map_err(|error| error.within(format!("id {id}")))?;
        let map = |map: &AttentionMap| {
            let in_percent = |row: &Vec<f32>| {
                row.iter()
                    .map(|weight| (100.0 * weight).round() as u8)
                    .collect()
            };
            let weights: Vec<Vec<u8>> = map.weights.iter().map(in_percent).collect();
            json!({"kind": map.over.name(), "layer": map.layer, "head": map.head, "weights": weights})
        };
        let tokens: Value = attended
            .maps
            .iter()
            .map(|map| (map.over.name(), json!(attended.tokens(map.over))))
            .collect();
        Ok(
            json!({"id": id, "source": source, "tokens": tokens, "maps": attended.maps.iter().map(map).collect::<Value>()}),
        )
    };
    if !wanted.is_empty() {
        return wanted.iter().map(draw).collect();
    }
    // The size of a map grows with the square of the length.
    let is_short = |id: &usize| {
        (1..=400).contains(&text.sources[*id].len()) && text.hypotheses[*id].len() <= 1000
    };
    let mut ids: Vec<usize> = (0..text.sources.len()).filter(is_short).collect();
    ids.sort_by_key(|id| {
        text.sources[*id]
            .split_whitespace()
            .count()
            .abs_diff(GOOD_LENGTH)
    });
    ids.iter().take(SENTENCES).map(draw).collect()
}
