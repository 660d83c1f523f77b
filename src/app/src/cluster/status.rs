//! Finds the submitted runs that a user means, and reports on them or cancels them.

use pipe_messages::Result;
use pipe_runner::Family;
use pipe_runner::cluster::{CancelledJobs, Submission, Submissions, SubmittedStepStatus};
use pipe_store::{Run, Store};

use crate::housekeeping::name_in_history;
use crate::{CATALOGUE, Reporter};

/// Chooses among the submitted runs. The default chooses all.
///
/// It compares with what was submitted, so the pipeline's file may have changed since.
#[derive(Default)]
pub struct RunFilter {
    /// A pipeline's name or file, or a run's id.
    pub pipeline: Option<String>,
    /// Arguments of `--set`, all of which the run must have had.
    pub overrides: Vec<String>,
    /// If there are any, the run must be of one of these variants.
    pub variants: Vec<String>,
    /// If there are any, the run must have one of these seeds.
    pub seeds: Vec<u64>,
    /// Whether the run must be a smoke test.
    pub smoke: bool,
}

/// How a submitted run stands.
pub struct SubmittedRun {
    /// The run's entry in the history, as it was when the run was submitted.
    pub run: Run,
    /// The submitted steps, in the pipeline's order.
    pub steps: Vec<SubmittedStepStatus>,
}

/// Returns the chosen runs that have a live job, and those of each pipeline's last submission.
pub fn status(
    store: &Store,
    filter: &RunFilter,
    reporter: &dyn Reporter,
) -> Result<Vec<SubmittedRun>> {
    let submissions = Submissions::read(store)?;
    let mut runs = Vec::new();
    for submission in filter.choose(&submissions, store, reporter)? {
        runs.push(SubmittedRun {
            run: submission.run.clone(),
            steps: submissions.steps(submission)?,
        });
    }
    Ok(runs)
}

/// Ends the jobs of the chosen runs, except those that another run needs too.
pub fn cancel(store: &Store, filter: &RunFilter, reporter: &dyn Reporter) -> Result<CancelledJobs> {
    let submissions = Submissions::read(store)?;
    let chosen = filter.choose(&submissions, store, reporter)?;
    submissions.cancel(&chosen)
}

impl RunFilter {
    fn choose<'a>(
        &self,
        submissions: &'a Submissions,
        store: &Store,
        reporter: &dyn Reporter,
    ) -> Result<Vec<&'a Submission>> {
        let chosen = submissions.current(|run| self.matches(run));
        if chosen.is_empty() {
            // Loading the pipeline fails for a misspelt name, which should not pass for an idle
            // one.
            if let Some(pipeline) = &self.pipeline {
                let family = CATALOGUE.load(pipeline, &self.overrides, store)?;
                family.members(&self.variants, &self.seeds)?;
            }
            let root = store.root().display();
            reporter.note(&format!("no such run was submitted from {root}"));
        }
        Ok(chosen)
    }

    fn matches(&self, run: &Run) -> bool {
        let name = self.pipeline.as_deref().map(name_in_history);
        let has_name = name.is_none_or(|name| name == run.pipeline || name == run.id);
        let has_overrides = self.overrides.iter().all(|one| run.overrides.contains(one));
        let variant = run.variant.as_deref().unwrap_or(Family::BASE);
        let has_variant =
            self.variants.is_empty() || self.variants.iter().any(|one| one == variant);
        let has_seed = self.seeds.is_empty() || self.seeds.iter().any(|&one| Some(one) == run.seed);
        let has_size = run.smoke || !self.smoke;
        has_name && has_overrides && has_variant && has_seed && has_size
    }
}
