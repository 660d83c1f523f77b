//! The `attention` stage records every head's weights while a model reads its own translations.

use std::path::Path;

use pipe_contract::{Input, Job, Outcome, Output, Settings, Stage, StageKind, schema};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_model::{Attended, Precision, Prompt, Runtime, Translator};
use pipe_tables::{Cell, TableWriter, schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kind;
use crate::setting::at_least;
use crate::translated::Translated;

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "attention",
    version: 1,
    configure,
    schema: schema::of::<Attention>,
};

/// Records the attention weights of every head while the model reads a source sentence and its own
/// translation of it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Attention {
    /// How many sentences to record, from the start of the translations.
    sentences: usize,
    /// The sentences to record, by their `id` in the table of translations. If set, `sentences` is
    /// ignored.
    ids: Option<Vec<u64>>,
}

impl Default for Attention {
    fn default() -> Self {
        Self {
            sentences: 20,
            ids: None,
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let attention: Attention = settings.finish()?;
    at_least(1, attention.sentences, "sentences")?;
    if let Some(ids) = &attention.ids {
        SettingError::unless(!ids.is_empty(), "ids", "names no sentence")?;
    }
    Ok(Box::new(attention))
}

impl Stage for Attention {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn smoke_settings(&self) -> Value {
        if self.ids.is_some() {
            json!({"ids": [0]})
        } else {
            json!({"sentences": self.sentences.div_ceil(10)})
        }
    }

    fn inputs(&self) -> Vec<Input> {
        vec![
            Input::new("model", kind::MODEL, &["average", "train", "pretrained"]),
            Input::new("translations", kind::TRANSLATIONS, &["decode"]),
        ]
    }

    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }

    fn uses_gpu(&self) -> bool {
        true
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let runtime = Runtime::for_step(job.machine, Some(Precision::F32), job.progress)?;
        let translator = Translator::open(&[job.input("model")], &Prompt::default(), &runtime)?;
        let sentences = self.choose_sentences(job.input("translations"))?;
        let path = job.output.join("attention.parquet");
        let mut table = TableWriter::create(&path, schemas::ATTENTION)?;

        let total = sentences.len() as u64;
        job.progress.begin(0, Some(total), "sentences");
        for (done, sentence) in (1..).zip(&sentences) {
            let attended = translator
                .attention(&sentence.source, &sentence.hypothesis)
                .map_err(|error| error.within(format!("id {}", sentence.id)))?;
            write_weights(&mut table, sentence.id, &attended)?;
            job.progress.advance(done, "");
            job.stop_if_requested()?;
        }
        let weights = table.finish()?;

        let summary = format!(
            "{}, {}",
            words::count(total, "sentence"),
            words::count(weights, "weight")
        );
        Ok(Outcome::new(summary).metric("sentences", total))
    }
}

/// One row of the table of translations.
struct Sentence {
    id: u64,
    source: String,
    hypothesis: String,
}

impl Attention {
    /// Reads the sentences that the settings ask for from a `decode` step's table.
    fn choose_sentences(&self, table: &Path) -> Result<Vec<Sentence>> {
        let (text, labels) = Translated::read_with_labels(table)?;
        let all_ids: Vec<u64> = labels.iter().map(|(id, _set)| *id).collect();
        let rows: Vec<usize> = match &self.ids {
            Some(ids) => ids
                .iter()
                .map(|&id| find_row(&all_ids, id))
                .collect::<Result<_>>()?,
            None => (0..self.sentences.min(all_ids.len())).collect(),
        };
        let sentences = rows.into_iter().map(|row| Sentence {
            id: all_ids[row],
            source: text.sources[row].clone(),
            hypothesis: text.hypotheses[row].clone(),
        });
        Ok(sentences.collect())
    }
}

fn find_row(all_ids: &[u64], id: u64) -> Result<usize> {
    all_ids.iter().position(|own| *own == id).ok_or_else(|| {
        let last = all_ids.len() - 1;
        Error::usage(format!(
            "`ids` has {id}, and the translations end at {last}"
        ))
    })
}

/// Writes a row for each head, query and key of the sentence `id`.
fn write_weights(table: &mut TableWriter, id: u64, attended: &Attended) -> Result<()> {
    for map in &attended.maps {
        let [query_tokens, key_tokens] = attended.tokens(map.kind);
        for (query, weights) in map.weights.iter().enumerate() {
            for (key, &weight) in weights.iter().enumerate() {
                table.push(&[
                    Cell::Whole(id),
                    Cell::Text(map.kind.name()),
                    Cell::Whole(map.layer as u64),
                    Cell::Whole(map.head as u64),
                    Cell::Whole(query as u64),
                    Cell::Whole(key as u64),
                    Cell::Text(&query_tokens[query]),
                    Cell::Text(&key_tokens[key]),
                    Cell::Real(f64::from(weight)),
                ])?;
            }
        }
    }
    Ok(())
}
