//! Submits the pipelines to Slurm, and describes the submission.

use std::env;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pipe_app::cluster::{JobOptions, SlurmRun, SubmitOutcome};
use pipe_app::run::{JobOrigin, StepOutcome};
use pipe_app::sweep::{Halving, Round};
use pipe_messages::{OnPath, Result, words};
use pipe_store::Store;
use serde_json::json;

use super::json::{status_word, submission};
use super::{Run, ranking, show_notice};
use crate::cli::options::Places;
use crate::screen;

const WIDEST_CELL: usize = 60;

pub fn submit(command: &Run, places: &Places, stop: &Arc<AtomicBool>) -> Result<()> {
    let store = places.store()?;
    let (family, mut pipelines) = command.load(&store)?;
    show_notice(&pipelines[0]);
    let name = pipelines[0].name().to_owned();
    let mut steps = command.steps.choice();
    let mut has_later_rounds = false;
    if command.halve {
        let mut halving = Halving::new(&family, pipelines);
        if let Some(round) = first_open_round(&mut halving, &store)? {
            screen::message(ranking::round_heading(&round));
            pipelines = round.pipelines;
            steps = round.steps;
            has_later_rounds = true;
        } else {
            screen::message(ranking::winner_heading(halving.winner()));
            pipelines = halving.into_winner();
        }
    }

    let hardware = command.hardware.options()?;
    let remote = command.remote.open(hardware.offline, stop)?;
    let run = SlurmRun {
        steps: &steps,
        store: &store,
        remote: remote.as_ref(),
        options: JobOptions {
            hardware,
            mirror: places.mirror(),
            tensorboard: command.tensorboard.clone(),
        },
        program: env::current_exe().reading(Path::new("this program"))?,
        gpu_program: command.gpu_program.clone(),
        stop,
        reporter: &screen::Stderr,
    };
    let outcome = run.submit(pipelines)?;

    // The steps that got a job are listed even if a later one was refused.
    if command.json {
        screen::json(&submission(&name, &outcome))?;
    } else if !outcome.steps.is_empty() {
        screen::data(table(&outcome))?;
    }
    if let Some(error) = outcome.error {
        return Err(error);
    }
    screen::message(closing_line(&outcome));
    if has_later_rounds {
        screen::message("once this round is over, the same command submits the next");
    }
    Ok(())
}

/// Halves the variants for each round that earlier jobs have run, and returns the next round.
fn first_open_round(halving: &mut Halving, store: &Store) -> Result<Option<Round>> {
    while let Some(round) = halving.round()? {
        if !round.is_over(store)? {
            return Ok(Some(round));
        }
        halving.halve(round, store)?;
    }
    Ok(None)
}

/// Lists each step with its job.
fn table(outcome: &SubmitOutcome) -> String {
    let mut rows = Vec::new();
    for step in &outcome.steps {
        let (status, job) = match &step.outcome {
            StepOutcome::Submitted { job, origin, .. } => (job_status(*origin), job.as_str()),
            without_job => (status_word(without_job), ""),
        };
        rows.push(vec![
            json!(step.label),
            json!(step.name),
            json!(status),
            json!(job),
        ]);
    }
    screen::table(&["variant", "step", "status", "job"], &rows, WIDEST_CELL)
}

fn job_status(origin: JobOrigin) -> &'static str {
    match origin {
        JobOrigin::New => "submitted",
        JobOrigin::Earlier => "submitted before",
        JobOrigin::Shared => "shared",
    }
}

/// Says how many jobs there are, and what to do next.
fn closing_line(outcome: &SubmitOutcome) -> String {
    let new = words::count(outcome.new_jobs.len(), "job");
    let earlier = outcome.earlier_jobs.len();
    if earlier > 0 {
        format!("submitted {new}, beside {earlier} from before; `pipe status` shows them")
    } else if !outcome.new_jobs.is_empty() {
        format!("submitted {new}; `pipe status` shows them")
    } else {
        "every step is cached; without --executor, the same command shows the results".to_owned()
    }
}
