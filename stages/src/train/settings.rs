//! The three kinds of setting, as three types.

use pipe_contract::{Settings, schema};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError};
use pipe_model::{Adam, Config, Precision, Regularisation};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shape::Shape;
use crate::at_least;

#[derive(Clone, Serialize)]
pub struct Train {
    #[serde(flatten)]
    pub recipe: Recipe,
    #[serde(flatten)]
    pub horizon: Horizon,
    #[serde(skip)]
    pub pace: Pace,
    #[serde(skip)]
    pub parent: Option<Parent>,
}

/// What a fine-tuning starts from. Only the digest of its files is in a key.
#[derive(Clone)]
pub struct Parent {
    pub step: String,
    /// Whether the step states a `model` too, which must then be the parent's.
    pub has_shape: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Start {
    /// Fine-tunes the model of this STEP or STEP:OUTPUT, with its tokenizer and a fresh optimiser and schedule.
    from: Option<String>,
}

// What shapes the weights at every update. It is in the key of the step and of its checkpoints.
/// Trains a Transformer. It resumes, and a longer training goes on from a shorter one.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Recipe {
    /// The shape. A fine-tuning has its parent's.
    pub model: Shape,
    /// Decides the initial weights, the order of batches, and dropout.
    pub seed: u64,
    /// Updates of linear rise. Then the rate falls with the inverse square root.
    pub warmup: u64,
    /// Unset, it is the paper's `(d_model · warmup)^-0.5`.
    pub peak_learning_rate: Option<f64>,
    /// Of the embeddings, and of each sub-layer's output.
    pub dropout: f64,
    /// Of attention's weights. 0 if unset.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub attention_dropout: f64,
    /// Inside the feed-forward blocks. 0 if unset.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub activation_dropout: f64,
    /// The share of probability that is spread over the vocabulary.
    pub label_smoothing: f64,
    /// As in AdamW, of every value that is trained. 0 if unset.
    #[serde(skip_serializing_if = "crate::is_default")]
    pub weight_decay: f64,
    /// The largest norm of the gradient.
    pub clip_norm: Option<f64>,
    /// Parts that are not trained: `embeddings`, `encoder`, `decoder`, or the start of a name such as `encoder.layers.0`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub freeze: Vec<String>,
    /// Of matrix products. `auto` is bf16 where the CPU or GPU has it. Weights and sums stay f32.
    pub precision: TrainingPrecision,
}

/// Where training stops and what it keeps. It is in the step's key only.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Horizon {
    /// How long it trains.
    pub updates: u64,
    /// Updates between checkpoints, each of which is validated.
    pub checkpoint_every: u64,
    /// Checkpoints in the output, besides the last update's. `average.last` may rise this far.
    pub keep: u64,
    /// Stops after this many checkpoints in a row that are no better than the best.
    pub patience: Option<u64>,
    /// Also validates by greedy BLEU.
    pub dev_bleu: bool,
    /// What picks the output `best`, and what `patience` watches.
    pub best_by: Criterion,
}

/// How the work is done. It is in no key.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Pace {
    /// Lower it to save memory. Unset, 1024 for every 4 cores up to 8192, or what fits on a GPU. Not keyed.
    pub micro_batch_tokens: Option<usize>,
    /// The longest time between saves. Not keyed.
    pub snapshot_minutes: f64,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TrainingPrecision {
    Auto,
    F32,
    Bf16,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Criterion {
    Perplexity,
    Bleu,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            model: Shape::default(),
            seed: 1,
            warmup: 4000,
            peak_learning_rate: None,
            dropout: 0.1,
            attention_dropout: 0.0,
            activation_dropout: 0.0,
            label_smoothing: 0.1,
            weight_decay: 0.0,
            freeze: Vec::new(),
            clip_norm: None,
            precision: TrainingPrecision::Auto,
        }
    }
}

impl Default for Horizon {
    fn default() -> Self {
        let best_by = Criterion::Perplexity;
        Self {
            updates: 100_000,
            checkpoint_every: 1500,
            keep: 20,
            patience: None,
            dev_bleu: false,
            best_by,
        }
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            micro_batch_tokens: None,
            snapshot_minutes: 10.0,
        }
    }
}

impl Train {
    pub fn new(mut settings: Settings) -> Result<Self, SettingError> {
        let has_shape = settings.has("model");
        let parent = settings
            .take::<Start>()?
            .from
            .map(|step| Parent { step, has_shape });
        let (mut recipe, mut horizon): (Recipe, Horizon) = (settings.take()?, settings.take()?);
        let pace: Pace = settings.finish()?;
        recipe.model.resolve()?;
        horizon.dev_bleu |= horizon.best_by == Criterion::Bleu;
        let counts = [
            ("warmup", recipe.warmup),
            ("updates", horizon.updates),
            ("checkpoint_every", horizon.checkpoint_every),
            ("keep", horizon.keep),
            ("patience", horizon.patience.unwrap_or(1)),
            (
                "micro_batch_tokens",
                pace.micro_batch_tokens.unwrap_or(1) as u64,
            ),
        ];
        counts
            .into_iter()
            .try_for_each(|(setting, count)| at_least(1, count, setting))?;
        at_least(0.0, pace.snapshot_minutes, "snapshot_minutes")?;
        recipe.freeze.sort();
        recipe.freeze.dedup();
        if parent.is_none() {
            let unknown = |error: Error| SettingError {
                remedy: error.remedy,
                ..SettingError::new("freeze", error.message)
            };
            recipe
                .model
                .config(3)
                .check_frozen(&recipe.freeze)
                .map_err(unknown)?;
        }
        for (setting, share) in [
            ("dropout", recipe.dropout),
            ("attention_dropout", recipe.attention_dropout),
            ("activation_dropout", recipe.activation_dropout),
            ("label_smoothing", recipe.label_smoothing),
            ("weight_decay", recipe.weight_decay),
        ] {
            SettingError::unless(
                (0.0..1.0).contains(&share),
                setting,
                format!("must be at least 0 and below 1, not {share}"),
            )?;
        }
        for (setting, size) in [
            ("peak_learning_rate", recipe.peak_learning_rate),
            ("clip_norm", recipe.clip_norm),
        ] {
            SettingError::unless(
                size.is_none_or(|size| size > 0.0),
                setting,
                "must be above 0",
            )?;
        }
        Ok(Self {
            recipe,
            horizon,
            pace,
            parent,
        })
    }

    /// With the shape of its parent.
    pub fn inheriting(&self, parent: &Config) -> Result<Self> {
        let model = Shape::of(parent);
        if self.parent.as_ref().is_some_and(|parent| parent.has_shape) && model != self.recipe.model
        {
            return Err(Error::usage(format!(
                "its `model` differs from its parent's, which is {}",
                keyed(&model)
            ))
            .remedy("leave `model` out, or remove an inherited one with `model = false`"));
        }
        Ok(Self {
            recipe: Recipe {
                model,
                ..self.recipe.clone()
            },
            ..self.clone()
        })
    }

    pub fn schema() -> Value {
        schema::joined([
            schema::of::<Recipe>(),
            schema::of::<Horizon>(),
            schema::of::<Pace>(),
            schema::of::<Start>(),
        ])
    }
}

impl Recipe {
    /// Rises in a line for `warmup` updates, and then falls with the inverse square root.
    pub fn learning_rate(&self, update: u64) -> f64 {
        let peak = self.peak_learning_rate.unwrap_or(
            (self.model.d_model as f64 * self.warmup as f64)
                .sqrt()
                .recip(),
        );
        let progress = update as f64 / self.warmup as f64;
        peak * progress.min(progress.sqrt().recip())
    }

    pub fn regularisation(&self, update: u64) -> Regularisation {
        let [
            dropout,
            attention_dropout,
            activation_dropout,
            label_smoothing,
        ] = [
            self.dropout,
            self.attention_dropout,
            self.activation_dropout,
            self.label_smoothing,
        ]
        .map(|share| share as f32);
        Regularisation {
            dropout,
            attention_dropout,
            activation_dropout,
            label_smoothing,
            seed: self.seed,
            update,
        }
    }

    pub fn step(&self, update: u64) -> Adam {
        Adam {
            learning_rate: self.learning_rate(update),
            update,
            clip_norm: self.clip_norm,
            weight_decay: self.weight_decay,
        }
    }

    pub fn precision(&self) -> Option<Precision> {
        match self.precision {
            TrainingPrecision::Auto => None,
            TrainingPrecision::F32 => Some(Precision::F32),
            TrainingPrecision::Bf16 => Some(Precision::Bf16),
        }
    }
}

impl Horizon {
    pub fn is_on_grid(&self, update: u64) -> bool {
        update.is_multiple_of(self.checkpoint_every)
    }

    pub fn is_checkpoint(&self, update: u64) -> bool {
        self.is_on_grid(update) || update == self.updates
    }

    /// The updates that have a checkpoint, up to `last`.
    pub fn checkpoints(&self, last: u64) -> impl Iterator<Item = u64> {
        let grid = (1..=last.min(self.updates) / self.checkpoint_every)
            .map(|multiple| multiple * self.checkpoint_every);
        grid.chain((last >= self.updates && !self.is_on_grid(self.updates)).then_some(self.updates))
    }

    /// Whether a training that ends at `end` keeps the checkpoint of `update` in its output.
    pub fn keeps(&self, update: u64, end: u64) -> bool {
        update == end || end / self.checkpoint_every - update / self.checkpoint_every < self.keep
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_schedule_is_the_papers_formula() {
        for update in [1.0f64, 100.0, 4000.0, 100_000.0] {
            let paper = 512f64.powf(-0.5) * update.powf(-0.5).min(update * 4000f64.powf(-1.5));
            assert!((Recipe::default().learning_rate(update as u64) / paper - 1.0).abs() < 1e-12);
        }
    }
}
