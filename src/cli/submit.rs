//! `run --executor slurm`

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use pipe_hash::Digest;
use pipe_machine::{Device, Machine};
use pipe_messages::{Error, OnPath, Result, words};
use pipe_runner::cluster::{Placed, Submitter};
use pipe_runner::{Execution, Pipeline, Selection, State, Status, StepReport};
use pipe_store::{Record, Store};
use serde_json::{Value, json};

use super::job::Options;
use super::job_devices::{self, JobDevice};
use super::options::Places;
use super::run::{Run, step_json};
use crate::screen;

pub fn submit(run: &Run, places: &Places, stop: &AtomicBool) -> Result<()> {
    let (store, hardware) = (&places.store()?, &run.hardware);
    let mut pipelines = run.pipelines(store)?;
    let absolute = |path: &PathBuf| std::path::absolute(path).reading(path);
    let [mirror, tensorboard, gpu_program] = [&places.mirror(), &run.tensorboard, &run.gpu_program]
        .map(|path| path.as_ref().map(absolute).transpose());
    let options = Options {
        hardware: hardware.clone(),
        mirror: mirror?,
        tensorboard: tensorboard?,
    };
    let mut submitter = Submitter {
        store,
        selection: run.steps.selection(),
        only: !run.steps.only.is_empty(),
        options: serde_json::to_value(&options).map_err(Error::usage)?,
        program: std::env::current_exe().reading(Path::new("this program"))?,
        gpu_program: gpu_program?,
        stop,
        progress: &screen::Warnings,
    };
    if let Some(program) = &submitter.gpu_program {
        std::fs::metadata(program).reading(program)?;
    }
    let devices = hardware.place.devices()?;
    let job_device = JobDevice::choose(&devices, submitter.gpu_program.is_some())?;
    job_devices::check_trainings(&submitter, &pipelines, &devices)?;
    job_devices::release_unused_gpus(&mut pipelines, job_device);
    submitter.check(&pipelines)?;
    let machine = Machine {
        mirror: options.mirror,
        ..hardware.machine(Device::Cpu)?
    };
    let mut fetched = BTreeMap::new();
    for pipeline in &pipelines {
        fetched.extend(download(&submitter, pipeline, &machine)?);
        submitter.selection.fresh.extend(fetched.keys());
    }

    let (mut steps, mut rows, mut jobs) =
        (Vec::new(), Vec::new(), [BTreeSet::new(), BTreeSet::new()]);
    let submitted = submitter.submit(&pipelines, &mut |pipeline, placed| {
        let step = placed_json(
            pipeline,
            &placed,
            placed.key.and_then(|key| fetched.remove(&key)),
            store,
        );
        let status = match &placed.job {
            Some(id) if jobs.iter().any(|ids| ids.contains(id)) => "shared".into(),
            Some(id) => {
                jobs[usize::from(placed.is_new)].insert(id.clone());
                if placed.is_new {
                    "submitted"
                } else {
                    "submitted before"
                }
                .into()
            }
            None => step["status"].clone(),
        };
        rows.push(vec![
            pipeline.label().into(),
            step["name"].clone(),
            status,
            step["job"].clone(),
        ]);
        steps.push(step);
    });
    if run.json {
        screen::json(
            &json!({"id": steps.first().map(|step| &step["run"]), "pipeline": pipelines[0].name(), "steps": steps}),
        )?;
    } else if !rows.is_empty() {
        screen::data(screen::table(
            &["variant", "step", "status", "job"],
            &rows,
            60,
        ))?;
    }
    let [earlier, new] = jobs.map(|ids| ids.len());
    submitted.map(|()| match (earlier, words::count(new, "job")) {
        (0, _) if new == 0 => screen::message(
            "every step is cached; without --executor, the same command shows the results",
        ),
        (0, new) => screen::message(format_args!("submitted {new}; `pipe status` shows them")),
        (_, new) => screen::message(format_args!(
            "submitted {new}, beside {earlier} from before; `pipe status` shows them"
        )),
    })
}

/// Runs what needs the network here, and returns its records by key.
fn download(
    submitter: &Submitter,
    pipeline: &Pipeline,
    machine: &Machine,
) -> Result<Vec<(Digest, Record)>> {
    let (&Submitter { store, stop, .. }, whole) = (submitter, &submitter.selection);
    let here = submitter
        .plan(pipeline)?
        .into_iter()
        .filter(|one| one.state == State::Run && one.step.runs_at_submission());
    let until: Vec<_> = here.map(|planned| planned.step.name.clone()).collect();
    if until.is_empty() {
        return Ok(Vec::new());
    }
    let force = whole
        .force
        .iter()
        .filter(|step| until.contains(step))
        .cloned()
        .collect();
    let (selection, part_of) = (
        Selection {
            until,
            force,
            ..whole.clone()
        },
        Some(whole.clone()),
    );
    let (machine, observer) = (machine.clone(), &screen::Steps::new(pipeline));
    let report = Execution {
        pipeline,
        store,
        selection,
        part_of,
        only: false,
        machine,
        jobs: 1,
        stop,
        observer,
    }
    .run()?;
    let records = report
        .steps
        .values()
        .filter_map(|step| Some((step.key, step.record()?.clone())))
        .collect();
    report.error.map_or(Ok(records), Err)
}

/// `fetched` is set if this command ran the step itself.
fn placed_json(
    pipeline: &Pipeline,
    placed: &Placed,
    fetched: Option<Record>,
    store: &Store,
) -> Value {
    let Placed {
        step,
        run,
        key,
        record,
        job,
        log,
        ..
    } = placed;
    match (
        key,
        fetched
            .map(Status::Ran)
            .or(record.clone().map(Status::Cached)),
    ) {
        (&Some(key), Some(status)) => {
            step_json(pipeline, run, &StepReport { step, key, status }, store)
        }
        _ => json!({
            "name": step.name, "stage": step.kind.name, "run": run, "variant": pipeline.variant(), "seed": pipeline.seed(),
            "status": "submitted", "key": key, "path": null, "seconds": 0.0, "metrics": {},
            "job": job, "log": log.as_ref().map(|log| log.display().to_string()),
        }),
    }
}
