//! Pushes runs to a remote, and pulls them from there.

use pipe_messages::{Error, Progress, Result, words};
use pipe_remote::{Download, Fetched, Remote, SharedRun, Transferred, Upload};
use pipe_runner::{Pipeline, RemoteUse};
use pipe_store::{Lease, Run, StepTrace, Store};

use crate::housekeeping::names_run;
use crate::pipeline_model::{main_decode_step, pipeline_model};
use crate::results::run_as_it_stands;

/// What a push or a pull copied.
pub struct Copied {
    pub runs: Vec<Run>,
    pub transferred: Transferred,
}

/// Returns how a run of `pipeline` uses a remote. It shows its model and its translations, and so
/// fetches those even if every later step is cached.
pub(crate) fn use_for<'a>(
    remote: Option<&'a Remote>,
    pipeline: &Pipeline,
) -> Option<RemoteUse<'a>> {
    let model = pipeline_model(pipeline).map(|model| model.step);
    let decode = main_decode_step(pipeline).and_then(|step| pipeline.position(&step.name).ok());
    Some(RemoteUse {
        remote: remote?,
        shown: model.into_iter().chain(decode).collect(),
    })
}

/// Returns the runs of those `pipelines` of which the store has any result. It fails if there is none.
pub fn runs_to_push<'p>(
    pipelines: &'p [Pipeline],
    store: &Store,
) -> Result<Vec<(&'p Pipeline, Run)>> {
    let mut runs = Vec::new();
    for pipeline in pipelines {
        let run = run_as_it_stands(pipeline, store)?;
        // A variant that never ran may still share its first steps with one that did.
        let has_run = pipelines.len() == 1 || store.run(&run.id)?.is_some();
        if has_run && !run.outputs.is_empty() {
            runs.push((pipeline, run));
        }
    }
    if runs.is_empty() {
        let problem = format!("{} has no results with these settings", pipelines[0].name());
        return Err(Error::usage(problem).remedy("run it first, or name an id from `pipe runs`"));
    }
    Ok(runs)
}

/// Sends the runs with all that the store has of them. With `replaces`, it also sends the files that
/// the remote has.
pub fn push(
    runs: Vec<(&Pipeline, Run)>,
    store: &Store,
    remote: &Remote,
    replaces: bool,
    progress: &dyn Progress,
) -> Result<Copied> {
    let mut upload = Upload::new(remote, store, replaces, progress)?;
    for (pipeline, run) in &runs {
        for source in pipeline
            .steps
            .iter()
            .filter_map(|step| step.stage.hosted_source())
        {
            if let Some(files) = store.hosted_files(&source.name())? {
                remote.save_hosted_files(&source.name(), &files)?;
            }
        }
        upload.run(run)?;
    }
    Ok(Copied {
        runs: runs.into_iter().map(|(_, run)| run).collect(),
        transferred: upload.transferred,
    })
}

/// Fetches the runs that `wanted` names by their id or their pipeline, or else all of them.
pub fn pull(
    remote: &Remote,
    wanted: Option<&str>,
    store: &Store,
    progress: &dyn Progress,
) -> Result<Copied> {
    let runs = choose_runs(remote, wanted)?;
    let lease = store.lease()?;
    let mut download = Download::new(remote, &lease, progress)?;
    for SharedRun { run, note } in &runs {
        lease.protect(run.steps.values().flat_map(StepTrace::keys))?;
        for (step, trace) in &run.steps {
            let pulled = pull_step(run, step, *trace, &mut download, &lease, progress);
            pulled.map_err(|error| error.within(words::printable(step)))?;
        }
        // What this store knows of the same run may be newer.
        let own = store.run(&run.id)?;
        if own.is_none_or(|own| own.outputs.len() < run.outputs.len()) {
            lease.save_copied_run(run)?;
        }
        if let (Some(note), None) = (note, store.note(&run.id)?) {
            lease.save_note(&run.id, note)?;
        }
    }
    Ok(Copied {
        runs: runs.into_iter().map(|shared| shared.run).collect(),
        transferred: download.transferred,
    })
}

fn choose_runs(remote: &Remote, wanted: Option<&str>) -> Result<Vec<SharedRun>> {
    let mut runs = remote.runs()?;
    if runs.is_empty() {
        let error = Error::usage(format!("{} has no runs", remote.name()));
        return Err(error.remedy("check its name; `pipe push` fills it"));
    }
    let Some(wanted) = wanted else {
        return Ok(runs);
    };
    let pipelines: Vec<String> = runs.iter().map(|one| one.run.pipeline.clone()).collect();
    runs.retain(|shared| names_run(wanted, &shared.run));
    if runs.is_empty() {
        let problem = format!(
            "{} has no run `{}`",
            remote.name(),
            words::printable(wanted)
        );
        return Err(Error::usage(problem).remedy(words::suggest(wanted, pipelines)));
    }
    Ok(runs)
}

fn pull_step(
    run: &Run,
    step: &str,
    trace: StepTrace,
    download: &mut Download,
    lease: &Lease,
    progress: &dyn Progress,
) -> Result<()> {
    if let Some(&output) = run.outputs.get(step) {
        let records = download.remote().records(trace.key)?;
        let record = records.iter().find(|record| record.output == output);
        let record = record.ok_or_else(|| damaged("its record is missing or damaged"))?;
        match download.output(record)? {
            Fetched::Whole => {}
            // The store that pushed it lacked it too, as after `gc`.
            Fetched::Missing(problem) => {
                progress.warn(&format!("{}: {problem}", words::printable(step)));
                lease.adopt_record(record)?;
            }
            Fetched::Damaged(problem) => return Err(damaged(&problem)),
        }
    }
    match download.saved_state(trace.saved_state)? {
        Fetched::Whole => Ok(()),
        Fetched::Missing(problem) | Fetched::Damaged(problem) => Err(damaged(&problem)),
    }
}

fn damaged(problem: &str) -> Error {
    Error::failure(problem).remedy("`pipe push --force` from a store that has the run mends that")
}
