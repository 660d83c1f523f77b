//! A job's own side: it runs its one step, reports, and asks to be requeued if it was interrupted.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pipe_contract::SavedState;
use pipe_hash::Digest;
use pipe_machine::Machine;
use pipe_messages::{Error, ErrorKind, Progress, Result, words};
use pipe_store::Store;

use super::job::{JobSpec, LOOKUP_CACHE_TIME, REPORT, Report, TICKET};
use super::log::OPENING;
use super::slurm;
use crate::{Catalogue, Execution, Observer, Pipeline, Planned, Planner, Selection, Status};

/// A job fails at this many fruitless attempts in a row. Otherwise it would be requeued forever.
const MOST_FRUITLESS: u32 = 3;

/// An attempt is fruitless if the rest of the step would need more than this many like it. A training saves at least
/// one update whenever it is stopped, so that it has saved something proves nothing.
const MOST_ATTEMPTS_AHEAD: u64 = 200;

const INPUT_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct JobRunner<'a> {
    store: &'a Store,
    recipe: Digest,
    pub spec: JobSpec,
    id: String,
    /// What this attempt added to the step's saved work.
    gain: Gain,
}

/// How far a step's saved work goes.
struct SavedWork {
    entries: usize,
    /// The work that remains, in the stage's own unit, if the stage counts it.
    work_left: Option<u64>,
}

/// What an attempt added to a step's saved work.
#[derive(Clone, Copy, PartialEq)]
enum Gain {
    Nothing,
    /// At this rate the step would need the given number of further attempts, which is too many.
    TooLittle {
        attempts_ahead: u64,
    },
    Enough,
}

impl SavedWork {
    /// Returns `None` if the step has no key yet, or its saved work cannot be read.
    fn read(store: &Store, planned: &Planned) -> Option<Self> {
        let keyed = planned.keyed.as_ref()?;
        let saved_state = store.saved_state(keyed.trace.saved_state);
        let forecast = planned
            .step
            .stage
            .forecast(&saved_state, &keyed.document["inputs"])
            .ok()?;
        Some(Self {
            entries: saved_state.names().ok()?.len(),
            work_left: forecast.work,
        })
    }

    fn gain_since(&self, before: &Self) -> Gain {
        let (Some(left), Some(left_before)) = (self.work_left, before.work_left) else {
            return if self.entries > before.entries {
                Gain::Enough
            } else {
                Gain::Nothing
            };
        };
        if left >= left_before {
            return Gain::Nothing;
        }
        let attempts_ahead = left.div_ceil(left_before - left);
        if attempts_ahead > MOST_ATTEMPTS_AHEAD {
            Gain::TooLittle { attempts_ahead }
        } else {
            Gain::Enough
        }
    }
}

impl<'a> JobRunner<'a> {
    pub fn open(store: &'a Store, recipe: Digest) -> Result<Self> {
        let id = std::env::var("SLURM_JOB_ID").map_err(|_| {
            Error::usage("only Slurm runs this command").remedy("use `pipe run --executor slurm`")
        })?;
        let spec = store.job_file(recipe, TICKET)?.ok_or_else(|| {
            Error::failure(format!(
                "{} has no readable {TICKET}",
                store.job_folder(recipe).display()
            ))
            .remedy("the store must lie on a file system that every node has")
        })?;
        Ok(Self {
            store,
            recipe,
            spec,
            id,
            gain: Gain::Nothing,
        })
    }

    pub fn opening(&self) -> String {
        let attempt = std::env::var("SLURM_RESTART_COUNT")
            .ok()
            .and_then(|count| count.parse::<u64>().ok());
        format!("{OPENING}{}, attempt {}", self.id, attempt.unwrap_or(0) + 1)
    }

    pub fn pipeline(&self, catalogue: &Catalogue) -> Result<Pipeline> {
        let (identity, definition) = Pipeline::restore(self.spec.run.clone(), self.store)?;
        Pipeline::new(identity, definition, catalogue.stages)
    }

    /// Returns the step's key.
    pub fn run(
        &mut self,
        pipeline: &Pipeline,
        machine: Machine,
        stop: &AtomicBool,
        observer: &dyn Observer,
        progress: &dyn Progress,
    ) -> Result<Digest> {
        let (
            store,
            JobSpec {
                step,
                forced,
                until,
                ..
            },
        ) = (self.store, &self.spec);
        let force = forced.then(|| step.clone()).into_iter().collect();
        let selection = Selection {
            until: vec![step.clone()],
            force,
            ..Selection::default()
        };
        let planner = Planner::new(pipeline, store, &selection, None)?;
        let plan = self.plan_with_inputs(&planner, &selection, stop, progress)?;
        let saved_work = || SavedWork::read(store, plan.last()?);
        let saved_before = saved_work();
        let part_of = Some(Selection {
            until: until.clone(),
            ..Selection::default()
        });
        let run = Execution {
            pipeline,
            store,
            selection,
            part_of,
            only: true,
            machine,
            jobs: 1,
            stop,
            observer,
        }
        .run()?;
        if let (Some(before), Some(now)) = (saved_before, saved_work()) {
            self.gain = now.gain_since(&before);
        }
        match (run.steps.get(&pipeline.position(step)?), run.error) {
            (Some(own), _) if let Status::Failed(error) = &own.status => Err(error.clone()),
            (Some(own), None) => Ok(own.key),
            (_, error) => Err(error.unwrap_or_else(Error::own_fault)),
        }
    }

    /// Plans the step, and fails if another would have to run first, since this job's resources are for its own step
    /// only. NFS may hide the result of a job that has just ended on another node, so it waits for that.
    fn plan_with_inputs<'p>(
        &self,
        planner: &Planner<'p>,
        selection: &Selection,
        stop: &AtomicBool,
        progress: &dyn Progress,
    ) -> Result<Vec<Planned<'p>>> {
        let start = Instant::now();
        let mut has_warned = false;
        loop {
            let plan = planner.plan()?;
            let Err(missing) = selection.require_inputs(&plan) else {
                return Ok(plan);
            };
            if start.elapsed() > LOOKUP_CACHE_TIME || self.awaited_results_are_visible()? {
                // They may have appeared since the plan was made.
                let plan = planner.plan()?;
                selection
                    .require_inputs(&plan)
                    .map_err(|error| error.remedy("submit the pipeline again"))?;
                return Ok(plan);
            }
            if !has_warned {
                progress.warn(&format!(
                    "{missing}; waiting up to a minute for it to show on this node"
                ));
                has_warned = true;
            }
            if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted("interrupted while waiting"));
            }
            thread::sleep(INPUT_POLL_INTERVAL);
        }
    }

    /// Says whether this node can read the record of each job that this one waited for.
    fn awaited_results_are_visible(&self) -> Result<bool> {
        for recipe in self.spec.after.keys() {
            let Some(Report::Done { key }) = self.store.job_file(*recipe, REPORT)? else {
                return Ok(false);
            };
            if self.store.record(key)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn conclude(&self, result: Result<Digest>) -> Result<()> {
        let error = match result {
            Ok(key) => return self.report(&Report::Done { key }),
            Err(error) if error.kind == ErrorKind::Interrupted => {
                match self.requeue() {
                    Ok(()) => {
                        let message = "the job goes on when Slurm starts it again, or when it is submitted again".into();
                        return Err(Error {
                            message,
                            remedy: None,
                            ..error
                        });
                    }
                    Err(refusal) => refusal,
                }
            }
            Err(error) => error,
        };
        let cause = error
            .message
            .strip_prefix(&format!("{}: ", self.spec.step))
            .unwrap_or(&error.message);
        let reason = [cause]
            .into_iter()
            .chain(error.remedy.as_deref())
            .collect::<Vec<_>>()
            .join("; ");
        // The log has the cause too, which matters more than a full disk.
        drop(self.report(&Report::Failed { reason }));
        Err(error)
    }

    fn report(&self, report: &Report) -> Result<()> {
        self.store
            .lease()?
            .save_job_file(self.recipe, REPORT, report)
    }

    fn requeue(&self) -> Result<()> {
        // Otherwise Slurm is ending or requeuing the job itself.
        let is_running = |entry: &slurm::Entry| entry.id == self.id && entry.state == "RUNNING";
        let is_cancelled = self
            .store
            .job_file::<JobSpec>(self.recipe, TICKET)?
            .is_some_and(|now| now.cancelled);
        if is_cancelled || !slurm::queue(&[&self.spec.name])?.iter().any(is_running) {
            return Ok(());
        }
        let fruitless = match self.store.job_file(self.recipe, REPORT)? {
            _ if self.gain == Gain::Enough => 0,
            Some(Report::Stopped { fruitless }) => fruitless + 1,
            _ => 1,
        };
        if fruitless >= MOST_FRUITLESS {
            return Err(self.fruitless_error(fruitless));
        }
        self.report(&Report::Stopped { fruitless })?;
        slurm::requeue(&self.id)
            .map_err(|error| error.remedy("its work is saved, so submit it again"))
    }

    fn fruitless_error(&self, attempts: u32) -> Error {
        let stopped = format!("it was stopped {} in a row", words::count(attempts, "time"));
        let Gain::TooLittle { attempts_ahead } = self.gain else {
            return Error::failure(format!("{stopped} without saving any work"))
                .remedy("raise resources.time");
        };
        let ahead = words::number(attempts_ahead);
        Error::failure(format!("{stopped} with little done, and at this rate would be requeued {ahead} times more"))
            .remedy("its work is saved; give it GPUs, more CPUs or a longer resources.time, and submit it again")
    }
}
