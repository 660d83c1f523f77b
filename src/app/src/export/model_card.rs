//! Writes a model card: the model's scores, its data, and the settings and key of each step that
//! made it.

use pipe_messages::words;
use pipe_model::Config;
use pipe_runner::{Pipeline, Step};
use pipe_stages::metrics::ScoreMetrics;
use pipe_stages::stage;
use pipe_store::Record;
use serde_json::Value;

use super::usage::Usage;
use crate::ModelOutput;
use crate::markdown::{markdown_table, markdown_text};
use crate::results::{StepResult, StepResults};

/// All that a model card is written from.
pub struct ModelCard<'a> {
    pub pipeline: &'a Pipeline,
    /// The pipeline's results, with the step that made the model as their subject.
    pub results: &'a StepResults<'a>,
    /// Which of the pipeline's models this is.
    pub output: &'a ModelOutput,
    pub config: &'a Config,
    pub usage: Usage<'a>,
}

impl ModelCard<'_> {
    /// Returns the text of `README.md`.
    pub fn to_markdown(&self) -> String {
        let pipeline = self.pipeline;
        let lineage = self.results.finished_lineage();
        // What a pipeline inherits was written of another model.
        let own_text = |setting: &str, text: &str| {
            if pipeline.inherits(setting) {
                String::new()
            } else {
                markdown_text(text)
            }
        };
        let mut blocks = vec![
            format!("# {}", markdown_text(pipeline.name())),
            own_text("description", pipeline.description()),
            own_text("notice", pipeline.notice().unwrap_or_default()),
            self.introduction(),
            public_parents(&lineage),
            "## Use".to_owned(),
            self.usage.to_markdown(),
            "## Scores".to_owned(),
            self.scores(),
            "## Data".to_owned(),
            data_files(&lineage),
            "## Steps".to_owned(),
        ];
        for (step, record) in lineage {
            blocks.push(step_section(step, record));
        }
        blocks.retain(|block| !block.is_empty());
        blocks.join("\n\n") + "\n"
    }

    fn introduction(&self) -> String {
        let parameters = words::number(self.config.parameters());
        let [encoder, decoder] = self.config.depths();
        let width = self.config.d_model;
        let vocabulary = words::number(self.config.vocab_size);
        let version = env!("CARGO_PKG_VERSION");

        let mut origin = vec![
            self.pipeline.name().to_owned(),
            format!("({})", self.pipeline.label()),
        ];
        origin.extend(self.pipeline.changes());
        let origin = markdown_text(&without_absolute_paths(&origin.join(" ")));
        format!(
            "A Transformer of {parameters} parameters: {encoder} encoder and {decoder} decoder layers, {width} wide, \
             with {vocabulary} subwords. pipe {version} made it from {origin}."
        )
    }

    /// Returns a table of the scores of this very model.
    fn scores(&self) -> String {
        let mut rows = Vec::new();
        for result in self.results.all() {
            if result.step.stage.makes_scores() {
                rows.extend(self.score_rows(result).unwrap_or_default());
            }
        }
        if rows.is_empty() {
            return "No step has scored this model.".to_owned();
        }
        let header = ["step", "text", "search", "metric", "score", "signature"];
        table(&header, rows)
    }

    /// Returns a row for each metric of a scoring step, if it has finished and scored this model
    /// alone.
    fn score_rows(&self, scoring: &StepResult) -> Option<Vec<Vec<String>>> {
        let (decode_index, _) = scoring.step.source_of("translations")?;
        let decoding = &self.results.all()[decode_index];
        let search = &decoding.record.as_ref()?.outcome.summary;
        let metrics = ScoreMetrics::of(&scoring.record.as_ref()?.outcome);
        if !self.is_only_model_of(decoding.step) {
            return None;
        }
        let text = match decoding.step.source_of("text") {
            Some((index, table)) => format!("{}/{table}", self.pipeline.steps[index].name),
            None => String::new(),
        };
        let mut rows = Vec::new();
        for (metric, score) in &metrics.scores.0 {
            rows.push(vec![
                scoring.step.name.clone(),
                text.clone(),
                search.clone(),
                metric.clone(),
                format!("{score:.2}"),
                metrics.signatures.get(metric).cloned().unwrap_or_default(),
            ]);
        }
        Some(rows)
    }

    /// Returns whether a decode step translates with this model, and not with another or with an
    /// ensemble.
    fn is_only_model_of(&self, decode: &Step) -> bool {
        let this_model = (self.output.step, self.output.path.as_str());
        decode.source_of("model") == Some(this_model) && decode.source_of("ensemble_1").is_none()
    }
}

/// Names the Hugging Face models that this one was made from, with their licences.
fn public_parents(lineage: &[(&Step, &Record)]) -> String {
    let mut sentences = Vec::new();
    for (_, record) in lineage
        .iter()
        .filter(|(step, _)| step.is(&stage::PRETRAINED))
    {
        let fact = |name: &str| record.outcome.metrics.get(name).and_then(Value::as_str);
        let Some(model_type) = fact("model_type") else {
            continue;
        };
        let parent = match (fact("hub"), fact("revision")) {
            (Some(name), Some(revision)) => format!("{name}, at the revision {revision}"),
            _ => format!("a model of the type {model_type}"),
        };
        let licence = fact("licence").unwrap_or("not stated");
        sentences.push(format!(
            "It starts from {parent}. That model's licence is {licence}."
        ));
    }
    markdown_text(&sentences.join(" "))
}

/// Cuts each absolute path down to its last part, since a model card is read on other machines.
fn without_absolute_paths(text: &str) -> String {
    let separators = [' ', '\n', '"', '\'', '=', '[', ','];
    let mut shortened = String::new();
    for word in text.split_inclusive(separators) {
        match word
            .strip_prefix('/')
            .and_then(|path| path.rsplit_once('/'))
        {
            Some((_, name)) => shortened += &format!("…/{name}"),
            None => shortened += word,
        }
    }
    shortened
}

/// Returns a table of the files that the steps downloaded, and of the user's own files that they
/// read.
fn data_files(lineage: &[(&Step, &Record)]) -> String {
    let mut rows = Vec::new();
    for (step, record) in lineage {
        let mut files = Vec::new();
        if step.is(&stage::DOWNLOAD) {
            files.extend(entries(&record.document["settings"]["files"]));
        }
        // Among a step's inputs, the user's own files are those named `SETTING: FILE`.
        let inputs = entries(&record.document["inputs"]);
        files.extend(inputs.filter(|(name, _)| name.contains(": ")));
        for (file, digest) in files {
            let digest = digest.as_str().unwrap_or_default();
            rows.push(vec![
                step.name.clone(),
                without_absolute_paths(file),
                digest.to_owned(),
            ]);
        }
    }
    if rows.is_empty() {
        return "It read no file.".to_owned();
    }
    table(&["step", "file", "SHA-256"], rows) + "\n\nThe data's own terms may bind the model."
}

fn step_section(step: &Step, record: &Record) -> String {
    let name = markdown_text(&step.name);
    let summary = markdown_text(&without_absolute_paths(&record.outcome.summary));
    let key = record.key();
    // The code block is indented and not fenced, because a setting could hold a closing fence.
    let settings = format!("{:#}", record.document["settings"]).replace('\n', "\n    ");
    let settings = without_absolute_paths(&settings);
    format!("### {name}\n\n{summary}. Key `{key}`.\n\n    {settings}")
}

/// Returns the entries of a JSON object, or none for any other value.
fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn table(header: &[&str], mut rows: Vec<Vec<String>>) -> String {
    rows.insert(0, header.iter().map(|title| (*title).to_owned()).collect());
    markdown_table(&rows)
}
