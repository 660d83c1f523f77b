//! Finds the runs that a user means, and reports on them or cancels their jobs.

use pipe_messages::Result;
use pipe_runner::Family;
use pipe_runner::cluster::{CancelledJobs, Submissions, SubmittedStepStatus};
use pipe_store::{Run, RunStatus, Store};

use crate::housekeeping::{list_runs, names_run};
use crate::show::ShownRun;
use crate::{CATALOGUE, Reporter};

/// Chooses among the runs. The default chooses all.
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

/// The runs that `pipe status` shows.
pub struct CurrentRuns {
    /// Those that have a live job, and those of each pipeline's last submission.
    pub submitted: Vec<SubmittedRun>,
    /// Those that a process is running without Slurm. If nothing else is shown, the last run.
    pub local: Vec<ShownRun>,
}

/// Returns how the chosen runs stand.
pub fn status(store: &Store, filter: &RunFilter, reporter: &dyn Reporter) -> Result<CurrentRuns> {
    let submissions = Submissions::read(store)?;
    let mut submitted = Vec::new();
    for submission in submissions.current(|run| filter.matches(run)) {
        submitted.push(SubmittedRun {
            run: submission.run.clone(),
            steps: submissions.steps(submission)?,
        });
    }

    let mut history = list_runs(store, None)?;
    history.retain(|listed| filter.matches(&listed.run));
    let last = history.last().map(|listed| listed.run.id.clone());
    history.retain(|listed| listed.status == RunStatus::Running);
    let mut ids: Vec<String> = history.into_iter().map(|listed| listed.run.id).collect();
    if ids.is_empty() && submitted.is_empty() {
        ids.extend(last);
    }
    let mut local = Vec::new();
    for id in ids {
        let pipeline = CATALOGUE.load(&id, &[], store)?.one_member(None, None)?;
        local.push(ShownRun::of(&pipeline, store)?);
    }
    if submitted.is_empty() && local.is_empty() {
        filter.explain_no_match("started in", store, reporter)?;
    }
    Ok(CurrentRuns { submitted, local })
}

/// Ends the jobs of the chosen runs, except those that another run needs too.
pub fn cancel(store: &Store, filter: &RunFilter, reporter: &dyn Reporter) -> Result<CancelledJobs> {
    let submissions = Submissions::read(store)?;
    let chosen = submissions.current(|run| filter.matches(run));
    if chosen.is_empty() {
        filter.explain_no_match("submitted from", store, reporter)?;
    }
    submissions.cancel(&chosen)
}

impl RunFilter {
    /// Says that no such run was `verb` the store. A misspelt name is an error, so that it does not
    /// pass for an idle pipeline.
    fn explain_no_match(&self, verb: &str, store: &Store, reporter: &dyn Reporter) -> Result<()> {
        if let Some(pipeline) = &self.pipeline {
            let family = CATALOGUE.load(pipeline, &self.overrides, store)?;
            family.members(&self.variants, &self.seeds)?;
        }
        reporter.note(&format!(
            "no such run was {verb} {}",
            store.root().display()
        ));
        Ok(())
    }

    fn matches(&self, run: &Run) -> bool {
        let name = self.pipeline.as_deref();
        let has_name = name.is_none_or(|name| names_run(name, run));
        let has_overrides = self.overrides.iter().all(|one| run.overrides.contains(one));
        let variant = run.variant.as_deref().unwrap_or(Family::BASE);
        let has_variant =
            self.variants.is_empty() || self.variants.iter().any(|one| one == variant);
        let has_seed = self.seeds.is_empty() || self.seeds.iter().any(|&one| Some(one) == run.seed);
        let has_size = run.smoke || !self.smoke;
        has_name && has_overrides && has_variant && has_seed && has_size
    }
}
