//! Computes the attention weights of a few sentences, in a form that is small enough for a page.

use std::collections::BTreeMap;
use std::path::Path;

use pipe_machine::Machine;
use pipe_messages::{Error, Progress, Result};
use pipe_model::{AttentionMap, Precision, Prompt, Runtime, Translator};
use pipe_stages::Translated;
use serde::Serialize;

/// How many sentences are drawn if the user names none.
const DEFAULT_SENTENCES: usize = 4;
/// A source of about this many words makes a readable picture.
const IDEAL_SOURCE_WORDS: usize = 10;
// The size of a map grows with the square of a sentence's length, so long ones are never chosen.
const MOST_SOURCE_BYTES: usize = 400;
const MOST_HYPOTHESIS_BYTES: usize = 1000;

/// What every head attends to while the model reads a source and its own translation.
#[derive(Serialize)]
pub struct SentenceAttention {
    /// The sentence's index in the test set, from 0.
    pub id: usize,
    pub source: String,
    /// For each kind of attention, the tokens of the queries and then those of the keys.
    pub tokens: BTreeMap<&'static str, [Vec<String>; 2]>,
    pub maps: Vec<HeadWeights>,
}

/// The weights of one head of one layer.
#[derive(Serialize)]
pub struct HeadWeights {
    /// The kind of attention: `encoder`, `decoder` or `cross`.
    pub kind: &'static str,
    pub layer: usize,
    pub head: usize,
    /// The weights in whole percent, as `[query][key]`.
    pub weights: Vec<Vec<u8>>,
}

/// Opens a model at full precision.
pub fn open_model(folder: &Path, machine: &Machine, progress: &dyn Progress) -> Result<Translator> {
    let runtime = Runtime::new(machine, Some(Precision::F32), progress)?;
    Translator::open(&[folder], &Prompt::default(), &runtime)
}

/// Returns the attention of the sentences `ids`, or of a few short ones if `ids` is empty.
pub fn compute(
    translator: &Translator,
    text: &Translated,
    ids: &[usize],
) -> Result<Vec<SentenceAttention>> {
    let ids = if ids.is_empty() {
        short_sentences(text)
    } else {
        ids.to_vec()
    };
    ids.into_iter()
        .map(|id| sentence_attention(translator, text, id))
        .collect()
}

/// Returns the ids of the sentences that make the most readable pictures.
fn short_sentences(text: &Translated) -> Vec<usize> {
    let mut ids = Vec::new();
    for (id, source) in text.sources.iter().enumerate() {
        let source_fits = (1..=MOST_SOURCE_BYTES).contains(&source.len());
        if source_fits && text.hypotheses[id].len() <= MOST_HYPOTHESIS_BYTES {
            ids.push(id);
        }
    }
    ids.sort_by_key(|id| {
        let words = text.sources[*id].split_whitespace().count();
        words.abs_diff(IDEAL_SOURCE_WORDS)
    });
    ids.truncate(DEFAULT_SENTENCES);
    ids
}

fn sentence_attention(
    translator: &Translator,
    text: &Translated,
    id: usize,
) -> Result<SentenceAttention> {
    let Some(source) = text.sources.get(id) else {
        let last = text.sources.len().saturating_sub(1);
        return Err(Error::usage(format!(
            "--sentences {id}: the ids go from 0 to {last}"
        )));
    };
    let attended = translator
        .attention(source, &text.hypotheses[id])
        .map_err(|error| error.within(format!("id {id}")))?;
    let mut tokens = BTreeMap::new();
    for map in &attended.maps {
        let queries_and_keys = attended.tokens(map.kind).map(<[String]>::to_vec);
        tokens.insert(map.kind.name(), queries_and_keys);
    }
    Ok(SentenceAttention {
        id,
        source: source.clone(),
        tokens,
        maps: attended.maps.iter().map(head_weights).collect(),
    })
}

fn head_weights(map: &AttentionMap) -> HeadWeights {
    let percent = |weight: &f32| (100.0 * weight).round() as u8;
    let rows = map.weights.iter();
    HeadWeights {
        kind: map.kind.name(),
        layer: map.layer,
        head: map.head,
        weights: rows.map(|row| row.iter().map(percent).collect()).collect(),
    }
}
