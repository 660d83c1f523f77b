//! Runs the pipelines in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pipe_app::StepChoice;
use pipe_app::hardware::{DeviceChoice, HardwareOptions, Workers};
use pipe_app::run::{LocalRun, StepSummary, combine_errors};
use pipe_app::sweep::{Halving, Ranking};
use pipe_machine::{Device, Machine};
use pipe_messages::{Error, Result};
use pipe_ranks::Launcher;
use pipe_remote::Remote;
use pipe_runner::Pipeline;
use pipe_store::Store;

use super::{Run, events, json, ranking, show_notice};
use crate::cli::options::Places;
use crate::screen;

pub fn run(command: &Run, places: &Places, stop: &Arc<AtomicBool>) -> Result<()> {
    if command.gpu_program.is_some() {
        let error = Error::usage("--gpu-program is only for jobs");
        return Err(error.remedy("add --executor slurm"));
    }
    let mut hardware = command.hardware.options()?;
    let launcher = Launcher::find();
    let side_by_side = match launcher {
        None => devices_side_by_side(command, places, &hardware)?,
        Some(_) => Vec::new(),
    };
    // The GPUs then take a variant each, and are no ranks of one training.
    if let [Device::Cuda(first), _, ..] = side_by_side[..] {
        hardware.device = DeviceChoice::Gpus(vec![first]);
    }
    let work = format!(
        "{:?} {:?} {:?}",
        command.which, command.members, command.steps
    );
    let workers = Workers::gather(&hardware, launcher, &work, stop, screen::RANK_MESSAGES)?;
    let Some(workers) = workers else {
        // This process was one of the other ranks, and has done its part.
        return Ok(());
    };

    let store = places.store()?;
    let (family, pipelines) = command.load(&store)?;
    show_notice(&pipelines[0]);
    let name = pipelines[0].name().to_owned();
    let mut runner = Runner {
        command,
        store: &store,
        remote: command.remote.open(hardware.offline, stop)?,
        machine: Machine {
            mirror: places.mirror(),
            tensorboard: command.tensorboard.clone(),
            ..workers.machine.clone()
        },
        side_by_side,
        stop,
        first_id: None,
        steps: Vec::new(),
        errors: Vec::new(),
    };
    let ranking = if command.halve {
        runner.halve(Halving::new(&family, pipelines))?
    } else {
        runner.run_all(&pipelines)?
    };
    runner.finish(&name, ranking)
}

/// Returns the devices on which variants run side by side, or none if they run in turn.
///
/// Forced steps make them run in turn, so that a step which they share is forced only once.
fn devices_side_by_side(
    command: &Run,
    places: &Places,
    hardware: &HardwareOptions,
) -> Result<Vec<Device>> {
    if command.jobs == 1 || !command.steps.choice().force.is_empty() {
        return Ok(Vec::new());
    }
    let (_, pipelines) = command.load(&places.store()?)?;
    hardware.side_by_side(command.jobs.min(pipelines.len()))
}

/// Runs sets of pipelines, and gathers what became of their steps.
struct Runner<'a> {
    command: &'a Run,
    store: &'a Store,
    remote: Option<Remote>,
    machine: Machine,
    side_by_side: Vec<Device>,
    stop: &'a AtomicBool,
    /// The id of the first run of the last set.
    first_id: Option<String>,
    steps: Vec<StepSummary>,
    errors: Vec<Error>,
}

impl Runner<'_> {
    /// Runs the chosen steps of every pipeline, and ranks the variants if there are several.
    fn run_all(&mut self, pipelines: &[Pipeline]) -> Result<Option<Ranking>> {
        self.run(pipelines, &self.command.steps.choice(), !self.command.json)?;
        let has_variants = pipelines
            .iter()
            .any(|one| one.variant() != pipelines[0].variant());
        let is_wanted = has_variants && !self.was_interrupted();
        Ok(is_wanted.then(|| Ranking::of(pipelines, self.store)))
    }

    /// Runs each round and then the winner, and ranks all variants.
    fn halve(&mut self, mut halving: Halving) -> Result<Option<Ranking>> {
        while let Some(round) = halving.round()? {
            screen::message(ranking::round_heading(&round));
            self.run(&round.pipelines, &round.steps, false)?;
            if self.was_interrupted() {
                return Ok(None);
            }
            if let Err(error) = halving.halve(round, self.store) {
                self.errors.push(error);
                return Ok(None);
            }
        }
        screen::message(ranking::winner_heading(halving.winner()));
        self.run(halving.winner(), &StepChoice::default(), !self.command.json)?;
        Ok((!self.was_interrupted()).then(|| halving.ranking(self.store)))
    }

    fn run(&mut self, pipelines: &[Pipeline], steps: &StepChoice, prints: bool) -> Result<()> {
        let run = LocalRun {
            pipelines,
            steps,
            store: self.store,
            remote: self.remote.as_ref(),
            machine: &self.machine,
            side_by_side: &self.side_by_side,
            jobs: self.command.jobs,
            stop: self.stop,
            reporter: &screen::Stderr,
        };
        let outcome = run.run(|event| {
            events::show_progress(&event, pipelines, self.store);
            if prints {
                events::print_results(&event, pipelines, self.store)?;
            }
            Ok(())
        })?;
        self.first_id = outcome.runs.first().map(|run| run.report.id.clone());
        for run in &outcome.runs {
            self.steps.extend(run.steps(self.store));
        }
        self.errors.extend(outcome.error);
        Ok(())
    }

    fn was_interrupted(&self) -> bool {
        self.stop.load(Ordering::Relaxed) && !self.errors.is_empty()
    }

    /// Prints the JSON or the ranking, and returns what the command ends with.
    fn finish(self, pipeline: &str, ranking: Option<Ranking>) -> Result<()> {
        let ranking = ranking.filter(Ranking::has_results);
        if self.command.json {
            let mut document = json::document(self.first_id.as_deref(), pipeline, &self.steps);
            if let Some(ranking) = &ranking {
                document["ranking"] = ranking::to_json(ranking);
            }
            screen::json(&document)?;
        } else if let Some(ranking) = &ranking {
            screen::data(format_args!("\n{}", ranking::table(ranking)))?;
        }
        for caution in ranking.iter().flat_map(|ranking| &ranking.cautions) {
            screen::message(caution);
        }
        combine_errors(self.errors).map_or(Ok(()), Err)
    }
}
