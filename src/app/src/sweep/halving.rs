//! Successive halving (Jamieson and Talwalkar, 2016): all variants train briefly, the better half
//! goes on for twice as long, and so on until one is left.
//!
//! A round is an ordinary run with fewer `updates`, and a longer training resumes from a shorter one.
//! So no update is computed twice, and all that a resumed sweep must know is in the store.

use std::collections::BTreeMap;

use pipe_messages::{Error, Result};
use pipe_runner::{Family, Pipeline};
use pipe_stages::stage;
use pipe_store::{RunStatus, Store};

use super::ranking::Ranking;
use crate::StepChoice;
use crate::results::{StepResults, TrainSettings, nearest_step, run_as_it_stands};

/// A sweep that is being narrowed down.
pub struct Halving<'a> {
    family: &'a Family,
    /// The variants that are still in, with all their seeds, at their full length.
    remaining: Vec<Pipeline>,
    /// How often the variants have yet to be halved.
    halvings_left: u32,
    /// The variants that each round has dropped, at the length that they reached. The last comes
    /// first.
    dropped: Vec<Vec<Pipeline>>,
}

/// What to run before the variants can be halved once more.
pub struct Round {
    /// The remaining variants, with shorter trainings.
    pub pipelines: Vec<Pipeline>,
    pub steps: StepChoice,
    /// How many variants those are.
    pub variants: usize,
    /// Each trains for its `updates` divided by this.
    pub divisor: u64,
}

impl<'a> Halving<'a> {
    /// Starts with all the `pipelines`, in which the seeds of each variant follow each other.
    pub fn new(family: &'a Family, pipelines: Vec<Pipeline>) -> Self {
        Self {
            family,
            halvings_left: variant_count(&pipelines).next_power_of_two().ilog2(),
            remaining: pipelines,
            dropped: Vec::new(),
        }
    }

    /// Returns the next round, or `None` once only the [winner](Self::winner) is left.
    pub fn round(&self) -> Result<Option<Round>> {
        if self.halvings_left == 0 {
            return Ok(None);
        }
        let mut round = Round {
            pipelines: Vec::new(),
            steps: StepChoice::default(),
            variants: variant_count(&self.remaining),
            divisor: 1 << self.halvings_left,
        };
        for pipeline in &self.remaining {
            let (step, updates) = main_training(pipeline)?;
            let shorter = format!("{step}.updates={}", updates.div_ceil(round.divisor));
            round
                .pipelines
                .push(self.family.with_override(pipeline, &shorter)?);
            round.steps.until = vec![step.to_owned()];
        }
        round.steps.check(&round.pipelines)?;
        Ok(Some(round))
    }

    /// Keeps the better half of a round that has run. A variant that failed is dropped.
    pub fn halve(&mut self, round: Round, store: &Store) -> Result<()> {
        round.require_own_trainings(store)?;
        let ranking = Ranking::of(&round.pipelines, store);
        let mut better = ranking.variants;
        better.truncate(round.variants.div_ceil(2));
        better.retain(|variant| variant.rank.is_some());
        if better.is_empty() {
            let error = Error::usage("no variant has a result on a dev set, so none can go on");
            return Err(error.remedy("--halve needs a dev set, and a training that does not fail"));
        }
        let goes_on = |pipeline: &Pipeline| {
            let name = pipeline.variant().unwrap_or(Family::BASE);
            better.iter().any(|variant| variant.name == name)
        };
        self.remaining.retain(goes_on);
        let mut dropped = round.pipelines;
        dropped.retain(|pipeline| !goes_on(pipeline));
        self.dropped.insert(0, dropped);
        self.halvings_left = better.len().next_power_of_two().ilog2();
        Ok(())
    }

    /// Returns the remaining variant with its seeds, at its full length.
    pub fn winner(&self) -> &[Pipeline] {
        &self.remaining
    }

    /// Gives up the winner, for a caller that must own it.
    pub fn into_winner(self) -> Vec<Pipeline> {
        self.remaining
    }

    /// Ranks all variants. One that came further stands above all that were dropped before it.
    pub fn ranking(&self, store: &Store) -> Ranking {
        let mut groups = vec![self.winner()];
        groups.extend(self.dropped.iter().map(Vec::as_slice));
        Ranking::in_groups(&groups, store)
    }
}

impl Round {
    /// Fails if two variants share a training, since a round would drop one of them unseen.
    fn require_own_trainings(&self, store: &Store) -> Result<()> {
        let mut variants_by_key = BTreeMap::new();
        for pipeline in &self.pipelines {
            let Ok(results) = StepResults::of(pipeline, store, None) else {
                continue;
            };
            let name = pipeline.variant().unwrap_or(Family::BASE);
            if let Some(record) = results.record(&stage::TRAIN)
                && let Some(other) = variants_by_key.insert(record.key(), name)
                && other != name
            {
                let problem = format!(
                    "--halve cannot tell {other} from {name}, since they have the same training"
                );
                return Err(Error::usage(problem).remedy(
                    "halve the settings of the training first, and then sweep the later ones",
                ));
            }
        }
        Ok(())
    }

    /// Returns whether each training has a result or has failed, as a cluster's jobs leave them.
    pub fn is_over(&self, store: &Store) -> Result<bool> {
        for pipeline in &self.pipelines {
            let results = StepResults::of(pipeline, store, None)?;
            let has_failed = run_as_it_stands(pipeline, store)?.status == RunStatus::Failed;
            if results.record(&stage::TRAIN).is_none() && !has_failed {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn variant_count(pipelines: &[Pipeline]) -> usize {
    let variants = pipelines.chunk_by(|one, other| one.variant() == other.variant());
    variants.count()
}

/// Returns the name and the updates of the training whose model the pipeline scores.
fn main_training(pipeline: &Pipeline) -> Result<(&str, u64)> {
    let step = nearest_step(pipeline, &stage::TRAIN);
    let found = step.and_then(|step| Some((step.name.as_str(), TrainSettings::of(step)?.updates)));
    let problem = format!(
        "--halve needs a training, and {} has none",
        pipeline.label()
    );
    found.ok_or_else(|| Error::usage(problem))
}
