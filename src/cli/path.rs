use std::path::PathBuf;

use clap::Args;
use pipe_messages::{Error, Result};
use pipe_runner::{Pipeline, Planner, Reason, Selection, State};
use pipe_store::{Presence, Record, Store};

use super::options::{Member, Places, Which};
use crate::screen;

/// Print the folder that holds a step's output, or an unfinished training's newest snapshot
#[derive(Args)]
pub struct Path {
    #[command(flatten)]
    which: Which,
    /// A step, or STEP:OUTPUT such as train:best
    step: String,
    #[command(flatten)]
    member: Member,
}

impl Path {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.store()?;
        let pipeline = self.member.of(&self.which.load(&store)?)?;
        let Some((step, wanted)) = self.step.split_once(':') else {
            return screen::data(locate(&pipeline, &store, &self.step)?.0.display());
        };
        let outputs = pipeline.steps[pipeline.position(step)?].stage.outputs();
        let output = outputs
            .iter()
            .find(|output| output.name == wanted)
            .ok_or_else(|| {
                let names = outputs.iter().map(|output| &output.name);
                Error::usage(format!("{step} has no output `{wanted}`"))
                    .remedy(pipe_messages::words::suggest(wanted, names))
            })?;
        match locate(&pipeline, &store, step)?.0.join(&output.path) {
            path if path.exists() => screen::data(path.components().as_path().display()),
            _ => Err(Error::usage(format!(
                "{step} has no `{wanted}` until it has finished"
            ))),
        }
    }
}

/// A step's folder, with its record if it has finished.
pub fn locate(pipeline: &Pipeline, store: &Store, step: &str) -> Result<(PathBuf, Option<Record>)> {
    if let Some(record) = pipeline
        .recorded()
        .map(|run| store.result(run, step))
        .transpose()?
        .flatten()
    {
        return match store.presence(&record) {
            Presence::Whole => Ok((store.object_path(record.output), Some(record))),
            Presence::Collected => Err(Error::usage(format!("gc removed that run's {step}"))),
            Presence::Damaged(damage) => Err(Error::usage(damage)),
        }
        .map_err(|error| {
            error.remedy("`pipe run` with the same id rebuilds it, if its files are unchanged")
        });
    }
    let planner = Planner::new(
        pipeline,
        store,
        &Selection {
            until: vec![step.to_owned()],
            ..Selection::default()
        },
        None,
    )?;
    let plan = planner.plan()?;
    let planned = &plan[plan.len() - 1];
    if let Some(record) = &planned.record {
        return Ok((store.object_path(record.output), Some(record.clone())));
    }
    if let Some(folder) = planner.preview(planned)? {
        screen::message(format_args!(
            "{step} has not finished; this is its newest snapshot, which later ones replace"
        ));
        return Ok((folder, None));
    }
    let cause = plan
        .iter()
        .find(|planned| planned.state == State::Run)
        .unwrap_or(planned);
    let reasons: Vec<_> = cause.reasons.iter().map(Reason::to_string).collect();
    Err(Error::usage(format!(
        "{step} has no output with these settings ({}: {})",
        cause.step.name,
        reasons.join("; ")
    ))
    .remedy(format!(
        "`pipe run` with the same pipeline and `--until {step}` makes it"
    )))
}
