//! `score`: the scores of a `decode` step, for the whole table, each set and each sentence.

use std::collections::BTreeMap;

use pipe_contract::{
    Estimate, EstimateRequest, Input, Job, Metrics, Outcome, Output, Settings, Stage, StageKind,
    schema,
};
use pipe_formats::Language;
use pipe_hash::keyed;
use pipe_messages::{Error, Progress, Result, SettingError, Silent, words};
use pipe_tables::schemas::{self, Kind};
use pipe_tables::{Cell, TableWriter};
use pipe_text::{Metric, Scorer, Tokenize};
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::estimate::{TextSize, host_cost, text_seconds};
use crate::{Translated, kind};

pub const KIND: StageKind = StageKind {
    name: "score",
    version: 1,
    configure,
    schema: schema::of::<Score>,
};

/// Scores translations: all together, each set, and each sentence.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Score {
    /// What to compute.
    metrics: Vec<Metric>,
    /// How `bleu` splits words.
    tokenize: Tokenize,
    /// Ignores case.
    lowercase: bool,
    /// The target's code, which `bleu-paper` needs.
    language: Option<String>,
    /// Metrics of your own, by name: a `command` step whose output has one number, or one for each sentence.
    #[serde(default, skip_serializing)]
    extra: BTreeMap<String, String>,
}

impl Default for Score {
    fn default() -> Self {
        Self {
            metrics: vec![Metric::Bleu, Metric::Chrf],
            tokenize: Tokenize::default(),
            lowercase: false,
            language: None,
            extra: BTreeMap::new(),
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let mut score: Score = settings.finish()?;
    score.metrics.sort();
    score.metrics.dedup();
    SettingError::unless(!score.metrics.is_empty(), "metrics", "names no metric")?;
    for name in score.extra.keys() {
        let is_taken = ["id", "set", "sets"].contains(&name.as_str())
            || serde_json::from_value::<Metric>(json!(name)).is_ok();
        SettingError::unless(
            words::is_name(name) && !is_taken,
            &format!("extra.{name}"),
            "needs a plain name that is not yet taken",
        )?;
    }
    for metric in &score.metrics {
        let unusable = |error: Error| SettingError {
            remedy: error.remedy,
            ..SettingError::new("language", error.message)
        };
        score.scorer().signature(*metric, 1).map_err(unusable)?;
    }
    Ok(Box::new(score))
}

/// How a step scores, if it is of this stage.
pub fn scoring_of(kind: &StageKind, stage: &dyn Stage) -> Option<(Scorer, Vec<Metric>)> {
    let score: Score = serde_json::from_value(stage.keyed_settings())
        .ok()
        .filter(|_| kind.name == KIND.name)?;
    Some((score.scorer(), score.metrics))
}

impl Score {
    fn scorer(&self) -> Scorer {
        Scorer {
            tokenize: self.tokenize,
            lowercase: self.lowercase,
            language: self.language.clone(),
            ..Scorer::default()
        }
    }

    /// As `pipe score --json` prints them.
    fn scores(&self, texts: &Translated, progress: &dyn Progress) -> Result<Value> {
        let references = texts.reference_streams();
        let warn = |score: &pipe_text::Score| {
            score
                .caution()
                .into_iter()
                .for_each(|caution| progress.warn(&caution))
        };
        let score = |metric| {
            self.scorer()
                .corpus(metric, &texts.hypotheses, &references)
                .inspect(warn)
        };
        self.metrics
            .iter()
            .map(|metric| Ok((metric.name(), json!(score(*metric)?))))
            .collect()
    }

    /// For each `extra` metric, one number or one for each sentence.
    fn extra_values(&self, job: &Job, sentences: usize) -> Result<Vec<(&str, Vec<f64>)>> {
        let read = |name: &String| {
            let lines = pipe_formats::read_all(job.input(&format!("extra.{name}")))?;
            let number = |(line, text): (usize, &String)| {
                let number = text
                    .trim()
                    .parse()
                    .ok()
                    .filter(|number: &f64| number.is_finite());
                number.ok_or_else(|| Error::usage(format!("line {line} is no number")))
            };
            match (1..).zip(&lines).map(number).collect::<Result<Vec<_>>>()? {
                values if [1, sentences].contains(&values.len()) => Ok(values),
                values => Err(Error::usage(format!(
                    "{} for {sentences} sentences",
                    words::count(values.len(), "number")
                ))),
            }
        };
        let remedy = "the program must write one number, or one on a line for each sentence";
        let named = |name| {
            read(name).map_err(|error| error.within(format_args!("extra.{name}")).remedy(remedy))
        };
        self.extra
            .keys()
            .map(|name| Ok((name.as_str(), named(name)?)))
            .collect()
    }

    fn plain(&self, scores: &Value) -> Metrics {
        self.metrics
            .iter()
            .map(|metric| {
                (
                    metric.name().to_owned(),
                    scores[metric.name()]["score"].clone(),
                )
            })
            .collect()
    }
}

impl Stage for Score {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inputs(&self) -> Vec<Input> {
        let extra = |(name, step): (_, &String)| {
            Input::named_by(
                &format!("extra.{name}"),
                step,
                &format!("extra.{name}"),
                kind::FILE,
            )
        };
        [Input::new("translations", kind::TRANSLATIONS, &["decode"])]
            .into_iter()
            .chain(self.extra.iter().map(extra))
            .collect()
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
        Ok(Estimate::new(host_cost(
            seconds,
            1000.0 + 8.0 * (metrics + 1.0) * text.pairs,
            50.0 * text.bytes,
        )))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let ((all, labels), scorer) = (
            Translated::read_with_labels(job.input("translations"))?,
            self.scorer(),
        );
        if all.references.iter().flatten().all(String::is_empty) {
            return Err(Error::usage("its translations have no references")
                .remedy("score a `decode` of a dev or test set"));
        }
        let extra = self.extra_values(job, labels.len())?;
        let by_sentence = || {
            extra
                .iter()
                .filter(|(_, values)| values.len() == labels.len())
        };
        let names = self
            .metrics
            .iter()
            .map(|metric| -> &str { metric.name() })
            .chain(by_sentence().map(|(name, _)| *name));
        let per_metric = names.map(|name| (name, Kind::Real));
        let columns: Vec<_> = schemas::SENTENCE_SCORES
            .iter()
            .copied()
            .chain(per_metric)
            .collect();
        let mut sentences = TableWriter::create(&job.output.join("sentences.parquet"), &columns)?;
        scorer
            .caution(&self.metrics, all.references.iter().flatten())
            .inspect(|caution| job.progress.warn(caution));
        let sample = all
            .references
            .iter()
            .take(200)
            .map(|own| own[0].as_str())
            .collect::<Vec<_>>()
            .join(" ");
        if let Some(code) = self
            .language
            .as_ref()
            .filter(|code| Language::new(code).matches(&sample) == Some(false))
        {
            job.progress.warn(&format!(
                "`language` is {code}, and the references seem to be in another"
            ));
        }
        let cells =
            |(row, (id, set)): (usize, &'_ (u64, String))| -> Result<(u64, String, Vec<f64>)> {
                let score = |metric: &Metric| {
                    scorer.sentence(*metric, &all.hypotheses[row], &all.references[row])
                };
                Ok((
                    *id,
                    set.clone(),
                    self.metrics.iter().map(score).collect::<Result<_>>()?,
                ))
            };
        let mut by_set = BTreeMap::<String, Translated>::new();
        for (row, (id, set, scores)) in labels
            .par_iter()
            .enumerate()
            .map(cells)
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .enumerate()
        {
            let scores = scores
                .into_iter()
                .chain(by_sentence().map(|(_, values)| values[row]));
            let labels = [Cell::Whole(id), Cell::Text(&set)];
            sentences.push(
                &labels
                    .into_iter()
                    .chain(scores.map(Cell::Real))
                    .collect::<Vec<_>>(),
            )?;
            let own = by_set.entry(set).or_default();
            own.hypotheses.push(all.hypotheses[row].clone());
            own.references.push(all.references[row].clone());
        }
        sentences.finish()?;

        let mut scores = self.scores(&all, job.progress)?;
        let mut metrics = self.plain(&scores);
        let shown = |metric: &Metric| {
            format!(
                "{} {:.2}",
                metric.title(),
                metrics[metric.name()].as_f64().unwrap_or_default()
            )
        };
        let mut summary = self
            .metrics
            .iter()
            .map(shown)
            .collect::<Vec<_>>()
            .join(", ");
        let signatures = self
            .metrics
            .iter()
            .map(|metric| (metric.name(), scores[metric.name()]["signature"].clone()));
        let signatures: Value = signatures.collect();
        for (name, texts) in by_set.iter().filter(|_| by_set.len() > 1) {
            scores["sets"][name] = self.scores(texts, &Silent)?;
            metrics.entry("sets").or_insert(json!({}))[name] =
                self.plain(&scores["sets"][name]).into();
        }
        for (name, values) in &extra {
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            scores[*name] = json!({"score": mean});
            metrics.insert((*name).to_owned(), mean.into());
            summary += &format!(", {name} {mean:.4}");
        }
        scores.sort_all_objects();
        job.write("scores.json", format!("{scores:#}\n"))?;
        Ok(Outcome {
            metrics,
            ..Outcome::new(summary)
        }
        .runtime("signatures", signatures))
    }
}
