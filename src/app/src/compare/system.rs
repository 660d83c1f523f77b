//! One side of a comparison: a pipeline or a file, with its translations of the test set.

use std::collections::BTreeMap;

use pipe_stages::Translated;
use pipe_text::{Metric, Scorer};
use serde_json::Value;

/// A pipeline with all its trainings, or a file of translations.
pub struct System {
    /// The name by which the user gave it.
    pub name: String,
    pub scorer: Scorer,
    /// The metrics that it is scored by unless others are asked for. There is at least one.
    pub metrics: Vec<Metric>,
    /// The pipeline's settings, by dotted path. A file has none.
    pub settings: BTreeMap<String, Value>,
    /// The scores that the pipeline cites from the literature, by metric.
    pub published: BTreeMap<String, f64>,
    /// Its trainings in the order of their seeds. There is at least one.
    pub trainings: Vec<Training>,
}

/// The translations that one training of a system gave.
pub struct Training {
    /// It is `None` for a file, and for a pipeline that trains nothing.
    pub seed: Option<u64>,
    pub text: Translated,
    /// The scores by the user's own metrics, which only a `score` step can compute.
    pub extra: BTreeMap<String, f64>,
}

impl System {
    /// Returns whether it is a pipeline, and not a file.
    pub fn is_pipeline(&self) -> bool {
        !self.settings.is_empty()
    }

    /// Returns the translations of the training with the lowest seed.
    pub fn first_text(&self) -> &Translated {
        &self.trainings[0].text
    }

    /// Returns the seed of each training.
    pub fn seeds(&self) -> Vec<Option<u64>> {
        let trainings = self.trainings.iter();
        trainings.map(|training| training.seed).collect()
    }
}
