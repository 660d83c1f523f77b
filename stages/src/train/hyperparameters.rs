//! The hyperparameters: the settings that decide the weights after every update.
//!
//! They are in the key of the step and in the key of its saved state.

use pipe_messages::SettingError;
use pipe_model::{Optimiser, OptimiserStep, Precision, Regularisation, Update};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::learning_rates::{Cooldown, LearningRates};
use super::shape::Shape;
use crate::setting::{at_least, is_default};

// This struct comes first in the schema, so its doc comment describes the whole stage.
/// Trains a Transformer. An interrupted training resumes from its last snapshot, and a longer
/// training continues from a shorter one that has the same hyperparameters.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hyperparameters {
    /// The model's shape. The default is the base model of "Attention Is All You Need". A
    /// fine-tuning takes the shape of the model that it starts from.
    pub model: Shape,
    /// The random seed, which decides the initial weights, the order of the batches and the
    /// dropout masks.
    pub seed: u64,
    /// The number of updates over which the learning rate rises linearly to its peak. After that,
    /// it falls with the inverse square root of the update number, unless there is a `cooldown`.
    pub warmup: u64,
    /// The learning rate at the end of the warm-up. If unset, it is `(d_model · warmup)^-0.5`, as
    /// in "Attention Is All You Need".
    pub peak_learning_rate: Option<f64>,
    /// The share of the updates, at the end, over which the learning rate falls linearly to zero.
    /// Until then it stays at its peak. A longer training continues from where the cooldown began.
    pub cooldown: Option<f64>,
    /// How the weight matrices of the layers are updated. `muon` needs far fewer updates than `adam`,
    /// at the same learning rate or a higher one. All other parameters always get Adam's step. If
    /// unset, it is `adam`.
    #[serde(skip_serializing_if = "is_default")]
    pub optimizer: Optimiser,
    /// The shares of its two moments that Adam keeps at each update. If unset, they are 0.9 and 0.98.
    pub adam_betas: Option<[f64; 2]>,
    /// What Adam adds to the root of its second moment. If unset, it is 1e-9.
    pub adam_epsilon: Option<f64>,
    /// The dropout rate of the embeddings and of each sub-layer's output.
    pub dropout: f64,
    /// The dropout rate of the attention weights. It is 0 if unset.
    #[serde(skip_serializing_if = "is_default")]
    pub attention_dropout: f64,
    /// The dropout rate after the activation inside each feed-forward block. It is 0 if unset.
    #[serde(skip_serializing_if = "is_default")]
    pub activation_dropout: f64,
    /// The share of the target probability that the loss spreads evenly over the vocabulary.
    pub label_smoothing: f64,
    /// The weight α of R-Drop, such as 2. Each pair then goes through the model twice, with other
    /// dropout masks, and the loss gains a penalty on the difference between the two predictions.
    /// It helps over many epochs, and doubles an update's work. It is 0 if unset, or if there is no
    /// dropout.
    #[serde(skip_serializing_if = "is_default")]
    pub r_drop: f64,
    /// The number of updates, at the start, in which every second pair is reversed, so that the
    /// model learns both directions before it learns only its own. It is 0 if unset.
    #[serde(skip_serializing_if = "is_default")]
    pub bidirectional_updates: u64,
    /// The decoupled weight decay, as in AdamW, which applies to every parameter that is trained. It is
    /// 0 if unset.
    #[serde(skip_serializing_if = "is_default")]
    pub weight_decay: f64,
    /// A gradient with a larger norm is scaled down to this norm. If unset, nothing is clipped.
    pub clip_norm: Option<f64>,
    /// The parts of the model that are not trained: `embeddings` (with the output layer), `encoder`,
    /// `decoder`, or the start of a parameter's name, such as `encoder.layers.0`. They take no
    /// memory in the optimiser.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub freeze: Vec<String>,
    /// The number format of matrix multiplications. `auto` chooses bf16 if the CPU or GPU supports
    /// it, and f32 otherwise. Weights and sums are always f32.
    pub precision: TrainingPrecision,
    /// Whether the CPU computes the output layer's gradient from every word of the vocabulary. If
    /// unset, it rounds the tiny gradients of unlikely words at random and skips those that become
    /// zero, which is right on average and much faster. A GPU always computes them all.
    #[serde(skip_serializing_if = "is_default")]
    pub exact_gradients: bool,
}

/// The number formats that a training can multiply matrices in.
#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TrainingPrecision {
    Auto,
    F32,
    Bf16,
}

impl Default for Hyperparameters {
    fn default() -> Self {
        Self {
            model: Shape::default(),
            seed: 1,
            warmup: 4000,
            peak_learning_rate: None,
            cooldown: None,
            optimizer: Optimiser::Adam,
            adam_betas: None,
            adam_epsilon: None,
            dropout: 0.1,
            attention_dropout: 0.0,
            activation_dropout: 0.0,
            label_smoothing: 0.1,
            r_drop: 0.0,
            bidirectional_updates: 0,
            weight_decay: 0.0,
            clip_norm: None,
            freeze: Vec::new(),
            precision: TrainingPrecision::Auto,
            exact_gradients: false,
        }
    }
}

impl Hyperparameters {
    /// Unsets Adam's constants if they are spelled out as their defaults, so that no key changes.
    pub fn unset_default_constants(&mut self) {
        let papers = OptimiserStep::adam(0.0, 1);
        self.adam_betas
            .take_if(|betas| betas.map(|beta| beta as f32) == papers.betas);
        self.adam_epsilon
            .take_if(|epsilon| *epsilon as f32 == papers.epsilon);
    }

    /// Unsets R-Drop if there is no dropout, since both predictions would be the same.
    pub fn unset_r_drop_without_dropout(&mut self) {
        let has_dropout = self.dropout + self.attention_dropout + self.activation_dropout > 0.0;
        if self.r_drop > 0.0 && !has_dropout {
            self.r_drop = 0.0;
        }
    }

    /// Checks that each entry of `freeze` names a part of the model.
    pub fn check_freeze(&self) -> Result<(), SettingError> {
        let config = self.model.config_without_tokenizer();
        match config.trained_parameters(&self.freeze) {
            Ok(_) => Ok(()),
            Err(error) => Err(SettingError {
                remedy: error.remedy,
                ..SettingError::new("freeze", error.message)
            }),
        }
    }

    /// Checks that each real-valued setting lies in its range.
    pub fn check_ranges(&self) -> Result<(), SettingError> {
        check_fraction(self.dropout, "dropout")?;
        check_fraction(self.attention_dropout, "attention_dropout")?;
        check_fraction(self.activation_dropout, "activation_dropout")?;
        check_fraction(self.label_smoothing, "label_smoothing")?;
        check_fraction(self.weight_decay, "weight_decay")?;
        for beta in self.adam_betas.into_iter().flatten() {
            check_fraction(beta, "adam_betas")?;
        }
        at_least(0.0, self.r_drop, "r_drop")?;
        let is_share = |share: f64| share > 0.0 && share <= 1.0;
        let problem = "must be above 0 and at most 1";
        SettingError::unless(self.cooldown.is_none_or(is_share), "cooldown", problem)?;
        check_positive(self.adam_epsilon, "adam_epsilon")?;
        check_positive(self.peak_learning_rate, "peak_learning_rate")?;
        check_positive(self.clip_norm, "clip_norm")
    }

    /// Returns the learning rates of a training that has so many `updates`.
    pub fn learning_rates(&self, updates: u64) -> LearningRates {
        let papers_peak = (self.model.d_model as f64 * self.warmup as f64)
            .sqrt()
            .recip();
        LearningRates {
            peak: self.peak_learning_rate.unwrap_or(papers_peak),
            warmup: self.warmup,
            cooldown: self.cooldown.map(|share| Cooldown::new(share, updates)),
        }
    }

    /// Returns how often each pair goes through the model in an update.
    pub fn passes(&self) -> usize {
        self.regularisation(0).passes()
    }

    /// Returns the size of an update, for estimates of its time and memory. The arguments count the
    /// corpus's tokens, and the result includes the copies that R-Drop makes.
    pub fn update_size(
        &self,
        tokens: f64,
        sentence_length: f64,
        micro_batch_tokens: Option<usize>,
    ) -> Update {
        let passes = self.passes();
        Update {
            tokens: tokens * passes as f64,
            sentence_length,
            micro_batch_tokens: micro_batch_tokens.map(|tokens| tokens.saturating_mul(passes)),
            rounds_small_gradients: !self.exact_gradients,
            optimiser: self.optimizer,
        }
    }

    /// Returns the dropout, label smoothing and R-Drop of an update.
    pub fn regularisation(&self, update: u64) -> Regularisation {
        Regularisation {
            dropout: self.dropout as f32,
            attention_dropout: self.attention_dropout as f32,
            activation_dropout: self.activation_dropout as f32,
            label_smoothing: self.label_smoothing as f32,
            r_drop: (self.r_drop > 0.0).then_some(self.r_drop as f32),
            rounds_small_gradients: !self.exact_gradients,
            seed: self.seed,
            update,
        }
    }

    /// Returns the optimiser's settings for an update.
    pub fn optimiser_step(&self, update: u64, learning_rate: f64) -> OptimiserStep {
        let mut step = OptimiserStep {
            optimiser: self.optimizer,
            clip_norm: self.clip_norm,
            weight_decay: self.weight_decay,
            ..OptimiserStep::adam(learning_rate, update)
        };
        if let Some(betas) = self.adam_betas {
            step.betas = betas.map(|beta| beta as f32);
        }
        if let Some(epsilon) = self.adam_epsilon {
            step.epsilon = epsilon as f32;
        }
        step
    }

    /// Returns the precision that the user chose, or `None` to let the hardware decide.
    pub fn precision(&self) -> Option<Precision> {
        match self.precision {
            TrainingPrecision::Auto => None,
            TrainingPrecision::F32 => Some(Precision::F32),
            TrainingPrecision::Bf16 => Some(Precision::Bf16),
        }
    }
}

fn check_fraction(value: f64, setting: &str) -> Result<(), SettingError> {
    let problem = format!("must be at least 0 and below 1, not {value}");
    SettingError::unless((0.0..1.0).contains(&value), setting, problem)
}

fn check_positive(value: Option<f64>, setting: &str) -> Result<(), SettingError> {
    let is_valid = value.is_none_or(|value| value > 0.0);
    SettingError::unless(is_valid, setting, "must be above 0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_learning_rate_is_the_papers_formula() {
        for update in [1.0f64, 100.0, 4000.0, 100_000.0] {
            let paper = 512f64.powf(-0.5) * update.powf(-0.5).min(update * 4000f64.powf(-1.5));
            let ours = Hyperparameters::default()
                .learning_rates(1)
                .at(update as u64);
            assert!((ours / paper - 1.0).abs() < 1e-12);
        }
    }
}
