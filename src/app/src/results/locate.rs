//! Finds the folder that holds one step's output, or says why there is none.

use std::path::{Path, PathBuf};

use pipe_messages::{Error, Result, words};
use pipe_runner::{Pipeline, Planned, Planner, Reason, Selection, State};
use pipe_store::{Presence, Record, Store};

/// Where a step's output is.
pub struct Located {
    /// The step's folder, or for [`locate_output`] the file or folder of one output.
    pub path: PathBuf,
    /// The step's record. It is `None` for an unfinished training, of which `path` is the newest
    /// snapshot.
    pub record: Option<Record>,
}

impl Located {
    /// Returns whether this is an unfinished training's snapshot, which a later one will replace.
    pub fn is_snapshot(&self) -> bool {
        self.record.is_none()
    }

    /// Hashes those files of the output again whose names are `wanted`, and fails if one has
    /// changed. Whatever hands a stored file's contents to the user calls this first.
    pub fn require_intact(&self, wanted: impl Fn(&str) -> bool, store: &Store) -> Result<()> {
        let Some(record) = &self.record else {
            return Ok(());
        };
        let folder = store.object_path(record.output);
        record.files.filter(wanted).require_intact(&folder)
    }

    fn finished(record: Record, store: &Store) -> Self {
        Self {
            path: store.object_path(record.output),
            record: Some(record),
        }
    }
}

/// Returns the folder of the step named `step`, or the newest snapshot if it is an unfinished
/// training.
///
/// If the pipeline stands for an earlier run, this is what that run made, even if the step has
/// since run again.
pub fn locate(pipeline: &Pipeline, store: &Store, step: &str) -> Result<Located> {
    if let Some(run) = pipeline.recorded()
        && let Some(record) = store.result(run, step)?
    {
        return locate_recorded(record, store, step);
    }
    let selection = Selection {
        until: vec![step.to_owned()],
        ..Selection::default()
    };
    let planner = Planner::new(pipeline, store, &selection, None)?;
    let plan = planner.plan()?;
    let planned = &plan[plan.len() - 1];
    if let Some(record) = &planned.record {
        return Ok(Located::finished(record.clone(), store));
    }
    if let Some(path) = planner.preview(planned)? {
        return Ok(Located { path, record: None });
    }
    let first_to_run = plan.iter().find(|planned| planned.state == State::Run);
    Err(no_output(step, first_to_run.unwrap_or(planned)))
}

/// Returns the file or folder of one named output of a step, such as `best` of `train`.
pub fn locate_output(
    pipeline: &Pipeline,
    store: &Store,
    step: &str,
    output_name: &str,
) -> Result<Located> {
    let outputs = pipeline.steps[pipeline.position(step)?].stage.outputs();
    let Some(output) = outputs.iter().find(|output| output.name == output_name) else {
        let names = outputs.iter().map(|output| &output.name);
        return Err(
            Error::usage(format!("{step} has no output `{output_name}`"))
                .remedy(words::suggest(output_name, names)),
        );
    };
    let located = locate(pipeline, store, step)?;
    let path = located.path.join(&output.path);
    if !path.exists() {
        return Err(Error::usage(format!(
            "{step} has no `{output_name}` until it has finished"
        )));
    }
    // Joining the empty path, which stands for the step's own folder, leaves a trailing slash.
    let path = path.components().as_path().to_owned();
    Ok(Located { path, ..located })
}

/// Returns the output that an earlier run recorded, unless its files are gone or damaged.
fn locate_recorded(record: Record, store: &Store, step: &str) -> Result<Located> {
    let error = match store.presence(&record) {
        Presence::Whole => return Ok(Located::finished(record, store)),
        Presence::Collected => Error::usage(format!("gc removed that run's {step}")),
        Presence::Damaged(damage) => Error::usage(damage.proven()?),
    };
    Err(error.remedy("`pipe run` with the same id rebuilds it, if its files are unchanged"))
}

/// Explains that `step` has no output, by the reasons for which `cause` has to run.
fn no_output(step: &str, cause: &Planned) -> Error {
    let reasons: Vec<String> = cause.reasons.iter().map(Reason::to_string).collect();
    Error::usage(format!(
        "{step} has no output with these settings ({}: {})",
        cause.step.name,
        reasons.join("; ")
    ))
    .remedy(format!(
        "`pipe run` with the same pipeline and `--until {step}` makes it"
    ))
}

/// Returns whether a file of a step's output is one of those that describe its results, as opposed
/// to weights or a download.
pub fn is_table_or_json(name: &str) -> bool {
    name.ends_with(".parquet") || name.ends_with(".json")
}

/// Returns whether a file of a step's output belongs to the model folder at `model_path`.
pub fn is_of_model(name: &str, model_path: &str) -> bool {
    Path::new(name).parent() == Some(Path::new(model_path))
}
