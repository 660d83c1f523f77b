//! The `score` stage scores the translations of a `decode` step: all together, each test set, and
//! each sentence.

mod extra;
mod sentences;
mod settings;
mod totals;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Outcome, Output, Settings, Stage, StageKind, schema,
};
use pipe_formats::Language;
use pipe_hash::keyed;
use pipe_messages::{Error, Progress, Result, SettingError};
use pipe_text::{Metric, Scorer};
use serde_json::Value;

use crate::estimate::{TextSize, host_cost, text_seconds};
use crate::{Translated, kind};
use extra::ExtraMetric;
use sentences::SentenceTable;
use settings::Score;
use totals::Totals;

pub const KIND: StageKind = StageKind {
    name: "score",
    version: 1,
    configure,
    schema: schema::of::<Score>,
};

/// How many references are enough to tell their language by.
const LANGUAGE_SAMPLE_ROWS: usize = 200;

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let score: Score = settings.finish()?;
    Ok(Box::new(score.checked()?))
}

/// How a `score` step scores.
pub struct Scoring {
    /// The options that all its metrics share, such as the tokenization.
    pub scorer: Scorer,
    /// Its built-in metrics. There is at least one.
    pub metrics: Vec<Metric>,
}

/// Returns how a step scores, or `None` if it is not a `score` step.
pub fn scoring_of(kind: &StageKind, stage: &dyn Stage) -> Option<Scoring> {
    if kind.name != KIND.name {
        return None;
    }
    let score: Score = serde_json::from_value(stage.keyed_settings()).ok()?;
    Some(Scoring {
        scorer: score.scorer(),
        metrics: score.metrics,
    })
}

impl Stage for Score {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        let mut inputs = vec![Input::new("translations", kind::TRANSLATIONS, &["decode"])];
        for (name, step) in &self.extra {
            let setting = extra::setting_name(name);
            inputs.push(Input::named_by(&setting, step, &setting, kind::FILE));
        }
        inputs
    }

    fn outputs(&self) -> Vec<Output> {
        Vec::new()
    }

    fn makes_scores(&self) -> bool {
        true
    }

    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let Some(text) = request.input("translations", TextSize::measure) else {
            return Ok(Estimate::default());
        };
        let metrics = self.metrics.len() as f64;
        let seconds = text_seconds(request, metrics * text.bytes / 2e6);
        let disk_bytes = 1000.0 + 8.0 * (metrics + 1.0) * text.pairs;
        let memory_bytes = 50.0 * text.bytes;
        Ok(Estimate::new(host_cost(seconds, disk_bytes, memory_bytes)))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let (text, labels) = Translated::read_with_labels(job.input("translations"))?;
        if text.references.iter().flatten().all(String::is_empty) {
            return Err(Error::usage("its translations have no references")
                .remedy("score a `decode` of a dev or test set"));
        }
        let mut extras = Vec::new();
        for name in self.extra.keys() {
            extras.push(ExtraMetric::read(job, name, labels.len())?);
        }

        let table = SentenceTable::create(job.output, self, &extras, labels.len())?;
        self.warn_about_references(&text, job.progress);
        table.write(&text, &labels)?;

        let totals = Totals::compute(self, &text, &labels, &extras, job.progress)?;
        job.write("scores.json", format!("{:#}\n", totals.to_json()))?;
        Ok(totals.outcome())
    }
}

impl Score {
    /// Warns if the settings do not suit the references' script or language.
    fn warn_about_references(&self, text: &Translated, progress: &dyn Progress) {
        let references = text.references.iter().flatten();
        for caution in self
            .scorer()
            .cautions(&self.metrics, &text.hypotheses, references)
        {
            progress.warn(&caution);
        }
        let Some(code) = &self.language else {
            return;
        };
        let first_rows = text.references.iter().take(LANGUAGE_SAMPLE_ROWS);
        let sample: Vec<&str> = first_rows.map(|row| row[0].as_str()).collect();
        if Language::new(code).matches(&sample.join(" ")) == Some(false) {
            progress.warn(&format!(
                "`language` is {code}, and the references seem to be in another"
            ));
        }
    }
}
