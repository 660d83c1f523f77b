use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use clap::{Args, ValueEnum};
use pipe_machine::Machine;
use pipe_messages::{Error, ErrorKind, Result, words};
use pipe_ranks::Launcher;
use pipe_runner::{Execution, Pipeline, RunReport, Status, StepReport};
use pipe_store::{Presence, Store};
use serde_json::{Value, json};

use super::hardware::Hardware;
use super::options::{Members, Places, Steps, Which, count};
use super::preflight::preflight;
use super::workers::Workers;
use crate::{screen, signals};

/// Run what is not cached, and end with the scores and the model's folder
#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    pub steps: Steps,
    #[command(flatten)]
    members: Members,
    /// Run up to N independent steps side by side; they share the threads
    #[arg(long, value_name = "N", default_value = "1", value_parser = count())]
    jobs: usize,
    /// Where steps run
    #[arg(long, default_value = "local")]
    executor: Executor,
    /// With --executor slurm: the CUDA build of pipe, for the steps that have GPUs [default: this program]
    #[arg(long, value_name = "FILE")]
    pub gpu_program: Option<PathBuf>,
    /// Also write each training's curves as TensorBoard event files below this folder
    #[arg(long, value_name = "DIR")]
    pub tensorboard: Option<PathBuf>,
    /// Print one JSON document, with each step's status, key, folder and metrics
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub hardware: Hardware,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Executor {
    /// In this process
    Local,
    /// As jobs, which `pipe status` shows and `pipe cancel` ends
    Slurm,
}

impl Run {
    pub fn run(self, places: &Places) -> Result<()> {
        let stop = signals::stop_flag()?;
        if self.executor == Executor::Slurm {
            return super::submit::submit(&self, places, &stop);
        }
        if self.gpu_program.is_some() {
            return Err(
                Error::usage("--gpu-program is only for jobs").remedy("add --executor slurm")
            );
        }
        let work = format!("{:?}", (&self.which, &self.members, &self.steps));
        let Some(workers) = Workers::gather(&self.hardware, Launcher::find(), &work, &stop)? else {
            return Ok(());
        };
        let machine = Machine {
            mirror: places.mirror(),
            tensorboard: self.tensorboard.clone(),
            ..workers.machine.clone()
        };
        self.run_here(&places.store()?, &machine, &stop)
    }

    pub fn pipelines(&self, store: &Store) -> Result<Vec<Pipeline>> {
        let (pipelines, selection) = (
            self.members.of(&self.which.load(store)?)?,
            self.steps.selection(),
        );
        for pipeline in &pipelines {
            selection
                .until
                .iter()
                .chain(&selection.force)
                .try_for_each(|step| pipeline.position(step).map(drop))?;
        }
        pipelines[0]
            .notice()
            .inspect(|notice| screen::message(words::printable(notice)));
        Ok(pipelines)
    }

    /// Variants and seeds run one after another, and each finds the steps that it shares cached.
    fn run_here(&self, store: &Store, machine: &Machine, stop: &AtomicBool) -> Result<()> {
        let (pipelines, mut selection) = (self.pipelines(store)?, self.steps.selection());
        preflight(&pipelines, store, &selection, machine)?;
        let (mut ids, mut steps, mut errors, several) =
            (Vec::new(), Vec::new(), Vec::new(), pipelines.len() > 1);
        for pipeline in &pipelines {
            let label = several.then(|| pipeline.label());
            label
                .iter()
                .for_each(|label| screen::message(format_args!("== {label}")));
            let execution = Execution {
                pipeline,
                store,
                selection: selection.clone(),
                part_of: None,
                only: !self.steps.only.is_empty(),
                machine: machine.clone(),
                jobs: self.jobs,
                stop,
                observer: &screen::Steps::new(pipeline),
            };
            let placed = |error: Error| {
                if several {
                    error.within(pipeline.label())
                } else {
                    error
                }
            };
            let report = match execution.run() {
                Err(error) if several => {
                    errors.push(placed(error));
                    continue;
                }
                other => other?,
            };
            if let Some(recorded) = pipeline
                .recorded()
                .filter(|run| run.id != report.id && selection.until.is_empty())
            {
                screen::warning(format_args!(
                    "run {} read other files than these; this run is {}",
                    recorded.id, report.id
                ));
            }
            if !self.json {
                label
                    .iter()
                    .try_for_each(|label| screen::data(format_args!("{label}:")))?;
                show_results(pipeline, &report, store)?;
            }
            steps.extend(
                report
                    .steps
                    .values()
                    .map(|step| step_json(pipeline, &report.id, step, store)),
            );
            for step in report.steps.values() {
                match &step.status {
                    Status::Ran(_) => drop(selection.fresh.insert(step.key)),
                    Status::Failed(error) => drop(selection.failed.insert(step.key, error.kind)),
                    Status::Cached(_) => {}
                }
            }
            ids.push(report.id);
            errors.extend(report.error.map(placed));
            if errors
                .last()
                .is_some_and(|error| error.kind == ErrorKind::Interrupted)
            {
                break;
            }
        }
        if self.json {
            screen::json(
                &json!({"id": ids.first(), "pipeline": pipelines[0].name(), "steps": steps}),
            )?;
        }
        let messages: Vec<_> = errors.iter().map(|error| error.message.clone()).collect();
        errors.into_iter().next().map_or(Ok(()), |first| {
            Err(Error {
                message: messages.join("; "),
                ..first
            })
        })
    }
}

pub fn step_json(pipeline: &Pipeline, id: &str, report: &StepReport, store: &Store) -> Value {
    let mut step = json!({
        "name": report.step.name, "stage": report.step.kind.name, "run": id,
        "variant": pipeline.variant(), "seed": pipeline.seed(),
        "key": report.key, "path": null, "seconds": 0.0, "metrics": {},
    });
    let (status, record) = match &report.status {
        Status::Cached(record) => ("cached", record),
        Status::Ran(record) => (
            if record.outcome.resumed {
                "resumed"
            } else {
                "ran"
            },
            record,
        ),
        Status::Failed(error) => {
            step["status"] = "failed".into();
            step["error"] = error.message.as_str().into();
            step["interrupted"] = (error.kind == ErrorKind::Interrupted).into();
            return step;
        }
    };
    let (outcome, ran) = (&record.outcome, status != "cached");
    let throughput = outcome
        .throughput
        .iter()
        .map(|(name, value)| (name.clone(), if ran { value.clone() } else { 0.into() }));
    step["status"] = status.into();
    step["metrics"] = outcome
        .metrics
        .clone()
        .into_iter()
        .chain(throughput)
        .collect();
    step["runtime"] = outcome.runtime.clone().into();
    step["seconds"] = if ran { record.seconds } else { 0.0 }.into();
    if !matches!(store.presence(record), Presence::Collected) {
        step["path"] = store
            .object_path(record.output)
            .display()
            .to_string()
            .into();
    }
    step
}

fn show_results(pipeline: &Pipeline, report: &RunReport, store: &Store) -> Result<()> {
    let folder = |index: usize| {
        let record = report
            .steps
            .get(&index)?
            .record()
            .filter(|record| matches!(store.presence(record), Presence::Whole))?;
        Some(store.object_path(record.output))
    };
    let of_stage = |stage: &'static str| {
        report
            .steps
            .iter()
            .filter(move |(_, step)| step.step.kind.name == stage)
    };
    if let Some(decoded) = of_stage("decode")
        .find_map(|(index, _)| folder(*index))
        .filter(|_| pipeline.examples() > 0)
    {
        for [source, hypothesis] in pipe_stages::first_translations(&decoded, pipeline.examples())?
        {
            screen::data(format_args!(
                "{}\n  -> {}",
                words::printable(&source),
                words::printable(&hypothesis)
            ))?;
        }
    }
    for (step, record) in report
        .steps
        .values()
        .filter_map(|step| Some((step.step, step.record()?)))
    {
        if step.stage.makes_scores() {
            screen::data(format_args!("{}: {}", step.name, record.outcome.summary))?;
            for (set, scores) in record
                .outcome
                .metrics
                .get("sets")
                .and_then(Value::as_object)
                .into_iter()
                .flatten()
            {
                screen::data(format_args!(
                    "  {}: {}",
                    words::printable(set),
                    super::runs::scores_line(scores)
                ))?;
            }
            for (metric, signature) in record
                .outcome
                .runtime
                .get("signatures")
                .and_then(Value::as_object)
                .into_iter()
                .flatten()
            {
                screen::data(format_args!(
                    "  {metric} signature: {}",
                    signature.as_str().unwrap_or_default()
                ))?;
            }
        }
    }
    if !pipeline.published().is_empty()
        && of_stage("score").any(|(_, step)| step.record().is_some())
    {
        screen::data(format_args!(
            "published: {}",
            words::printable(&super::runs::scores_line(&json!(pipeline.published())))
        ))?;
    }
    // A run that stopped short of the pipeline's model reports the last one that it has.
    let main_model = pipe_app::pipeline_model(pipeline)
        .and_then(|model| Some(folder(model.step)?.join(model.path)));
    let made = report
        .steps
        .iter()
        .rev()
        .filter(|(_, step)| step.step.stage.makes_model());
    let model = main_model.or_else(|| made.filter_map(|(index, _)| folder(*index)).next());
    model.map_or(Ok(()), |model| {
        screen::data(format_args!(
            "model: {}",
            model.components().as_path().display()
        ))
    })
}
