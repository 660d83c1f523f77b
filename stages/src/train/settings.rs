//! The three kinds of setting, as three types.

use pipe_contract::{SettingError, Settings};
use pipe_model::{Config, Positions, Precision};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::at_least;

#[derive(Serialize)]
pub struct Train {
    #[serde(flatten)]
    pub recipe: Recipe,
    #[serde(flatten)]
    pub horizon: Horizon,
    #[serde(skip)]
    pub pace: Pace,
}

/// What shapes the weights at every update. It is in the key of the step and of its checkpoints.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Recipe {
    pub model: Shape,
    pub seed: u64,
    pub warmup: u64,
    /// Unset, it is the paper's `(d_model · warmup)^-0.5`.
    pub peak_learning_rate: Option<f64>,
    pub dropout: f64,
    pub label_smoothing: f64,
    pub clip_norm: Option<f64>,
    pub precision: TrainingPrecision,
}

/// Where training stops and what it keeps. It is in the step's key only.
#[derive(Serialize, Deserialize)]
#[serde(default)]
pub struct Horizon {
    pub updates: u64,
    pub checkpoint_every: u64,
    pub keep: u64,
    /// Stops after this many checkpoints in a row that are no better than the best.
    pub patience: Option<u64>,
    pub dev_bleu: bool,
    pub best_by: Criterion,
}

/// How the work is done. It is in no key.
#[derive(Deserialize)]
#[serde(default)]
pub struct Pace {
    pub micro_batch_tokens: Option<usize>,
    pub snapshot_minutes: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Shape {
    layers: usize,
    d_model: usize,
    d_ff: usize,
    heads: usize,
    d_k: Option<usize>,
    d_v: Option<usize>,
    positions: Option<Positions>,
    scale_attention: Option<bool>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrainingPrecision {
    Auto,
    F32,
    Bf16,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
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
            label_smoothing: 0.1,
            clip_norm: None,
            precision: TrainingPrecision::Auto,
        }
    }
}

impl Default for Horizon {
    fn default() -> Self {
        let best_by = Criterion::Perplexity;
        Self { updates: 100_000, checkpoint_every: 1500, keep: 20, patience: None, dev_bleu: false, best_by }
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self { micro_batch_tokens: None, snapshot_minutes: 10.0 }
    }
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            layers: 6,
            d_model: 512,
            d_ff: 2048,
            heads: 8,
            d_k: None,
            d_v: None,
            positions: None,
            scale_attention: None,
        }
    }
}

impl Train {
    pub fn new(mut settings: Settings) -> Result<Self, SettingError> {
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
            ("micro_batch_tokens", pace.micro_batch_tokens.unwrap_or(1) as u64),
        ];
        counts.into_iter().try_for_each(|(setting, count)| at_least(1, count, setting))?;
        at_least(0.0, pace.snapshot_minutes, "snapshot_minutes")?;
        for (setting, share) in [("dropout", recipe.dropout), ("label_smoothing", recipe.label_smoothing)] {
            SettingError::unless(
                (0.0..1.0).contains(&share),
                setting,
                format!("must be at least 0 and below 1, not {share}"),
            )?;
        }
        for (setting, size) in [("peak_learning_rate", recipe.peak_learning_rate), ("clip_norm", recipe.clip_norm)] {
            SettingError::unless(size.is_none_or(|size| size > 0.0), setting, "must be above 0")?;
        }
        Ok(Self { recipe, horizon, pace })
    }
}

impl Shape {
    pub fn config(&self, vocab_size: usize) -> Config {
        let Self { layers, d_model, d_ff, heads, d_k, d_v, positions, scale_attention } = *self;
        Config {
            vocab_size,
            layers,
            d_model,
            d_ff,
            heads,
            d_k,
            d_v,
            positions,
            scale_attention,
            pad_id: 0,
            bos_id: 1,
            eos_id: 2,
        }
    }

    /// An eighth of each width.
    pub fn smoke_settings(&self) -> Value {
        let [d_k, d_v] = [self.d_k, self.d_v].map(|size| size.unwrap_or(self.d_model / self.heads).div_ceil(8));
        json!({"d_model": self.d_model.div_ceil(8), "d_ff": self.d_ff.div_ceil(8), "d_k": d_k, "d_v": d_v})
    }

    /// Options that only spell out the default are unset, so that they change no key.
    fn resolve(&mut self) -> Result<(), SettingError> {
        let within_model =
            |error: SettingError| SettingError { path: [vec!["model".to_owned()], error.path].concat(), ..error };
        self.config(3).check().map_err(within_model)?;
        for size in [&mut self.d_k, &mut self.d_v] {
            size.take_if(|size| *size * self.heads == self.d_model);
        }
        self.positions.take_if(|positions| *positions == Positions::Sinusoidal);
        self.scale_attention.take_if(|scales| *scales);
        Ok(())
    }
}

impl Recipe {
    /// Rises in a line for `warmup` updates, and then falls with the inverse square root.
    pub fn learning_rate(&self, update: u64) -> f64 {
        let peak = self.peak_learning_rate.unwrap_or((self.model.d_model as f64 * self.warmup as f64).sqrt().recip());
        let progress = update as f64 / self.warmup as f64;
        peak * progress.min(progress.sqrt().recip())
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
        let grid =
            (1..=last.min(self.updates) / self.checkpoint_every).map(|multiple| multiple * self.checkpoint_every);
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
