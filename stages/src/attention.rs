//! `attention`: every head's weights while the model reads a source and its own translation.

use std::path::Path;

use pipe_contract::{Input, Job, Outcome, Output, Settings, Stage, StageKind, schema};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_model::{Precision, Runtime, Translator};
use pipe_tables::{Cell, TableWriter, schemas};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Translated, at_least, kind};

pub const KIND: StageKind = StageKind {
    name: "attention",
    version: 1,
    configure,
    schema: schema::of::<Attention>,
};

/// Every head's weights while the model reads a source and its own translation.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Attention {
    /// The first so many.
    sentences: usize,
    /// These rows instead.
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
    SettingError::unless(
        attention.ids.as_ref().is_none_or(|ids| !ids.is_empty()),
        "ids",
        "names no sentence",
    )?;
    Ok(Box::new(attention))
}

impl Attention {
    /// Each with its id.
    fn chosen(&self, table: &Path) -> Result<Vec<(u64, String, String)>> {
        let (text, labels) = Translated::read_with_labels(table)?;
        let find = |id: &u64| {
            let missing = || {
                Error::usage(format!(
                    "`ids` has {id}, and the translations end at {}",
                    labels.len() - 1
                ))
            };
            labels
                .iter()
                .position(|(own, _)| own == id)
                .ok_or_else(missing)
        };
        let rows: Vec<usize> = match &self.ids {
            Some(ids) => ids.iter().map(find).collect::<Result<_>>()?,
            None => (0..self.sentences.min(labels.len())).collect(),
        };
        Ok(rows
            .iter()
            .map(|&row| {
                (
                    labels[row].0,
                    text.sources[row].clone(),
                    text.hypotheses[row].clone(),
                )
            })
            .collect())
    }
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
        let (translator, chosen) = (
            Translator::open(&[job.input("model")], &runtime)?,
            self.chosen(job.input("translations"))?,
        );
        let mut table =
            TableWriter::create(&job.output.join("attention.parquet"), schemas::ATTENTION)?;
        job.progress
            .begin(0, Some(chosen.len() as u64), "sentences");
        for (done, (id, source, hypothesis)) in (1..).zip(&chosen) {
            let attended = translator
                .attention(source, hypothesis)
                .map_err(|error| error.within(format!("id {id}")))?;
            for map in &attended.maps {
                let [queries, keys] = attended.tokens(map.over);
                for (query, row) in map.weights.iter().enumerate() {
                    for (key, weight) in row.iter().enumerate() {
                        let [layer, head, from, to] =
                            [map.layer, map.head, query, key].map(|n| Cell::Whole(n as u64));
                        let [kind, query, key] =
                            [map.over.name(), &queries[query], &keys[key]].map(Cell::Text);
                        let weight = Cell::Real(f64::from(*weight));
                        table.push(&[
                            Cell::Whole(*id),
                            kind,
                            layer,
                            head,
                            from,
                            to,
                            query,
                            key,
                            weight,
                        ])?;
                    }
                }
            }
            job.progress.advance(done, "");
            job.stop_if_requested()?;
        }
        let summary = format!(
            "{}, {}",
            words::count(chosen.len(), "sentence"),
            words::count(table.finish()?, "weight")
        );
        Ok(Outcome::new(summary).metric("sentences", chosen.len()))
    }
}
