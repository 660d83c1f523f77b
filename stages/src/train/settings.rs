//! Reads the settings of a `train` step. They fall into three groups by what a change invalidates.
//!
//! | group | in the step's key | in the saved state's key |
//! | --- | --- | --- |
//! | [`Hyperparameters`] | yes | yes |
//! | [`CheckpointSchedule`] | yes | no |
//! | [`RuntimeOptions`] | no | no |

use pipe_contract::{Settings, schema};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError};
use pipe_model::Config;
use pipe_text::Tokenize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hyperparameters::Hyperparameters;
use super::learning_rates::LearningRates;
use super::schedule::{CheckpointSchedule, Criterion};
use super::shape::Shape;
use crate::setting::at_least;

/// All settings of a `train` step. Serialising it gives those that are in the step's key.
#[derive(Clone, Serialize)]
pub struct Train {
    #[serde(flatten)]
    pub hyperparameters: Hyperparameters,
    #[serde(flatten)]
    pub schedule: CheckpointSchedule,
    #[serde(skip)]
    pub options: RuntimeOptions,
    #[serde(skip)]
    pub parent: Option<Parent>,
}

/// The model that a fine-tuning starts from. Only the digest of its files is in a key.
#[derive(Clone)]
pub struct Parent {
    /// The step that makes the model, as `STEP` or `STEP:OUTPUT`.
    pub step: String,
    /// Whether the fine-tuning also has the setting `model`, which must then equal the parent's.
    pub is_shape_stated: bool,
}

/// The setting that turns a training into a fine-tuning.
#[derive(Deserialize, JsonSchema)]
struct FineTuning {
    /// The model to fine-tune, as `STEP` or `STEP:OUTPUT`. Its weights, shape and tokenizer are
    /// taken over, while the optimiser and the learning rate start afresh. If unset, training
    /// starts from random weights.
    from: Option<String>,
}

/// The settings that say how the work is done. They are in no key.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RuntimeOptions {
    /// How many tokens a side go through the model at once. A larger update is split into
    /// micro-batches whose gradients are summed, so lower it to save memory. If unset, it is 1024
    /// for every 4 cores up to 8192, or as many as fit on a GPU. Changing it reruns nothing.
    pub micro_batch_tokens: Option<usize>,
    /// The longest time, in minutes, between two snapshots. An interrupted training resumes from
    /// its last snapshot. Changing it reruns nothing.
    pub snapshot_minutes: f64,
}

impl Default for RuntimeOptions {
    fn default() -> Self {
        Self {
            micro_batch_tokens: None,
            snapshot_minutes: 10.0,
        }
    }
}

impl Train {
    /// Reads and checks a step's settings, and gives equivalent spellings one form.
    pub fn new(mut settings: Settings) -> Result<Self, SettingError> {
        let is_shape_stated = settings.has("model");
        let fine_tuning: FineTuning = settings.take()?;
        let mut hyperparameters: Hyperparameters = settings.take()?;
        let mut schedule: CheckpointSchedule = settings.take()?;
        let options: RuntimeOptions = settings.finish()?;

        hyperparameters.model.resolve()?;
        hyperparameters.unset_default_constants();
        hyperparameters.unset_r_drop_without_dropout();
        hyperparameters.freeze.sort();
        hyperparameters.freeze.dedup();
        if schedule.best_by == Criterion::Bleu {
            schedule.dev_bleu = true;
        }
        if !schedule.dev_bleu {
            schedule.dev_tokenize = Tokenize::default();
        }
        let train = Self {
            hyperparameters,
            schedule,
            options,
            parent: fine_tuning.from.map(|step| Parent {
                step,
                is_shape_stated,
            }),
        };
        train.check()?;
        Ok(train)
    }

    fn check(&self) -> Result<(), SettingError> {
        at_least(1, self.hyperparameters.warmup, "warmup")?;
        self.schedule.check()?;
        if let Some(tokens) = self.options.micro_batch_tokens {
            at_least(1, tokens, "micro_batch_tokens")?;
        }
        at_least(0.0, self.options.snapshot_minutes, "snapshot_minutes")?;
        // A parent's shape, and so the names of its parts, are known only when the step runs.
        if self.parent.is_none() {
            self.hyperparameters.check_freeze()?;
        }
        // A parent may split the two languages differently, or put a prefix before each source.
        let is_bidirectional = self.hyperparameters.bidirectional_updates > 0;
        SettingError::unless(
            self.parent.is_none() || !is_bidirectional,
            "bidirectional_updates",
            "must be 0 in a fine-tuning",
        )?;
        self.hyperparameters.check_ranges()
    }

    /// Returns the learning rate of each update.
    pub fn learning_rates(&self) -> LearningRates {
        self.hyperparameters.learning_rates(self.schedule.updates)
    }

    /// Returns these settings with the shape of the parent model. It fails if the step states
    /// another shape.
    pub fn with_parent_shape(&self, parent_config: &Config) -> Result<Self> {
        let shape = Shape::of(parent_config);
        let is_shape_stated = self
            .parent
            .as_ref()
            .is_some_and(|parent| parent.is_shape_stated);
        if is_shape_stated && !self.hyperparameters.model.describes(&shape) {
            let problem = format!(
                "its `model` differs from its parent's, which is {}",
                keyed(&shape)
            );
            return Err(Error::usage(problem)
                .remedy("leave `model` out, or remove an inherited one with `model = false`"));
        }
        let mut settings = self.clone();
        settings.hyperparameters.model = shape;
        Ok(settings)
    }

    /// Returns the JSON schema of all groups together, as the user writes them in one table.
    pub fn schema() -> Value {
        schema::joined([
            schema::of::<Hyperparameters>(),
            schema::of::<CheckpointSchedule>(),
            schema::of::<RuntimeOptions>(),
            schema::of::<FineTuning>(),
        ])
    }
}
