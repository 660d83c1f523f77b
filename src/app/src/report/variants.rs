//! Gathers the results of each variant of a pipeline, beside the published ones.

use std::collections::BTreeMap;

use pipe_contract::Metrics;
use pipe_messages::Result;
use pipe_runner::Family;
use pipe_store::Store;
use serde::Serialize;

use crate::results::StepResults;

/// The results of one variant.
#[derive(Serialize)]
pub struct VariantResults {
    pub name: String,
    /// The scores that the variant cites from the literature, by metric.
    pub published: BTreeMap<String, f64>,
    /// The training's metrics and the scores that the store holds. It is empty if the variant has
    /// not run.
    pub ours: Metrics,
}

impl VariantResults {
    /// Returns the results of every variant with `seed`, or with its own seed if that is `None`.
    pub(super) fn of_family(
        family: &Family,
        seed: Option<u64>,
        store: &Store,
    ) -> Result<Vec<Self>> {
        let mut variants = Vec::new();
        for name in family.names_with_points(store)? {
            let Ok(pipeline) = family.member(&name, seed) else {
                continue;
            };
            let ours = match StepResults::of(&pipeline, store, None) {
                Ok(results) => results.training_and_score_metrics(),
                // What cannot be planned, such as a parser whose treebank is missing, has not run.
                Err(_) => Metrics::new(),
            };
            variants.push(Self {
                name,
                published: pipeline.published().clone(),
                ours,
            });
        }
        Ok(variants)
    }
}
