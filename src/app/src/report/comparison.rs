//! Gathers the curves of a pipeline's variants and seeds, for drawing them over each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use pipe_messages::Result;
use pipe_runner::{Family, Pipeline, Point};
use pipe_stages::insight::{self, Curves};
use pipe_stages::stage;
use pipe_store::Store;
use serde::Serialize;

use crate::results::StepResults;

/// The curves that the page compares.
const CURVES: [&str; 3] = ["nll", "dev_perplexity", "dev_bleu"];

/// The trainings of one pipeline's variants and seeds.
#[derive(Serialize)]
pub struct TrainingComparison {
    pub trainings: Vec<ComparedTraining>,
}

/// The training of one variant and seed.
#[derive(Serialize)]
pub struct ComparedTraining {
    /// The variant and seed in words.
    pub label: String,
    /// If it is a point of a sweep, the value of each setting that the sweep varies, as written.
    pub settings: BTreeMap<String, String>,
    /// Whether it ran to its end. One that successive halving dropped did not.
    pub is_finished: bool,
    pub curves: Curves,
}

impl TrainingComparison {
    /// Returns `None` unless the store has at least two trainings, finished or not.
    pub(super) fn gather(family: &Family, own: &Pipeline, store: &Store) -> Result<Option<Self>> {
        let mut seeds = vec![None];
        if own.recorded().is_none() {
            seeds.extend(own.seeds_tried(store)?.into_iter().map(Some));
        }
        let mut trainings = Vec::new();
        let mut seen = BTreeSet::new();
        for name in family.names_with_points(store)? {
            for &seed in &seeds {
                // What cannot be planned, such as a variant whose file is missing, has not run.
                let Ok(member) = family.member(&name, seed) else {
                    continue;
                };
                let Ok(results) = StepResults::of(&member, store, None) else {
                    continue;
                };
                let Some(folder) = results.folder(&stage::TRAIN) else {
                    continue;
                };
                // A shared training is drawn once, but each point of a sweep keeps its place.
                let is_point = !Point::parse(&name).settings.is_empty();
                if seen.insert((is_point.then(|| name.clone()), folder.to_owned())) {
                    trainings.push(ComparedTraining::read(&member, &results, folder)?);
                }
            }
        }
        Ok((trainings.len() > 1).then_some(Self { trainings }))
    }
}

impl ComparedTraining {
    fn read(member: &Pipeline, results: &StepResults, folder: &Path) -> Result<Self> {
        let mut curves = insight::curves(folder)?;
        curves.retain(|name, _| CURVES.contains(name));
        let mut settings = BTreeMap::new();
        for (path, value) in Point::parse(member.variant().unwrap_or_default()).settings {
            settings.insert(path.to_owned(), value);
        }
        Ok(Self {
            label: member.label(),
            settings,
            is_finished: results.record(&stage::TRAIN).is_some(),
            curves,
        })
    }
}
