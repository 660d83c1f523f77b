//! Runs what a plan asks for, some steps at a time, until nothing more can run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use pipe_hash::Digest;
use pipe_machine::Machine;
use pipe_messages::{Error, ErrorKind, Progress, Result};
use pipe_store::{Lease, Record, RunStatus, Store};

use crate::journal::Journal;
use crate::step_run::{Ending, StepRun};
use crate::{Pipeline, Planned, Planner, Selection, State, Step};

/// A step that keeps losing its files sits on a failing disk.
const MOST_ATTEMPTS: usize = 4;

pub trait Observer: Sync {
    fn started(&self, planned: &Planned) -> Box<dyn Progress + Send + '_>;
    fn ended(&self, report: &StepReport);
}

#[derive(Clone)]
pub enum Status {
    Cached(Record),
    Ran(Record),
    Failed(Error),
}

#[derive(Clone)]
pub struct StepReport<'a> {
    pub step: &'a Step,
    pub key: Digest,
    pub status: Status,
}

impl StepReport<'_> {
    pub fn record(&self) -> Option<&Record> {
        match &self.status {
            Status::Cached(record) | Status::Ran(record) => Some(record),
            Status::Failed(_) => None,
        }
    }
}

pub struct RunReport<'a> {
    pub id: String,
    /// By place in the pipeline. A step that was never reached has none.
    pub steps: BTreeMap<usize, StepReport<'a>>,
    /// Why the run is not complete. A step's own error has been shown to the observer.
    pub error: Option<Error>,
}

pub struct Execution<'a> {
    pub pipeline: &'a Pipeline,
    pub store: &'a Store,
    pub selection: Selection,
    /// Set if it is one piece of a submitted run, which ends there. The history has one entry for all pieces.
    pub part_of: Option<Selection>,
    /// Whether the selection's steps must do without running what they need.
    pub only: bool,
    pub machine: Machine,
    pub jobs: usize,
    pub stop: &'a AtomicBool,
    pub observer: &'a dyn Observer,
}

/// Where a run stands.
#[derive(Default)]
struct Board<'a> {
    reports: BTreeMap<usize, StepReport<'a>>,
    running: BTreeMap<usize, Digest>,
    attempts: BTreeMap<usize, usize>,
}

impl<'a> Execution<'a> {
    pub fn run(&self) -> Result<RunReport<'a>> {
        let lease = self.store.lease()?;
        let mut planner = Planner::new(self.pipeline, self.store, &self.selection, Some(&lease))?;
        let whole = self
            .part_of
            .as_ref()
            .map(|all| Planner::new(self.pipeline, self.store, all, Some(&lease)))
            .transpose()?;
        let mut journal = Journal::new(
            self.pipeline,
            self.store,
            &lease,
            whole.as_ref().unwrap_or(&planner),
        )?;
        let mut board = Board::default();
        let complete = self.schedule(&lease, &mut planner, &mut journal, &mut board)?;

        let mut failures: Vec<_> = board
            .reports
            .values()
            .filter_map(|report| match &report.status {
                Status::Failed(error) => Some((report.step.name.as_str(), error.kind)),
                _ => None,
            })
            .collect();
        failures.retain(|(_, kind)| *kind != ErrorKind::Interrupted);
        let (status, error) = match failures.first() {
            Some((_, kind)) => {
                let names: Vec<_> = failures.iter().map(|(name, _)| *name).collect();
                (
                    RunStatus::Failed,
                    Some(Error {
                        kind: *kind,
                        ..Error::failure(format!("{} failed", names.join(" and ")))
                    }),
                )
            }
            None if !complete => (
                RunStatus::Interrupted,
                Some(Error::interrupted("interrupted; the work so far is saved")),
            ),
            None => (
                journal.end_of(self.part_of.as_ref().unwrap_or(&self.selection)),
                None,
            ),
        };
        // A step's failure, such as a full disk, says more than the failure to note it.
        let saved = match whole {
            Some(whole) => whole
                .plan()
                .and_then(|plan| journal.save_piece(status, &plan)),
            None => journal.save(status),
        };
        Ok(RunReport {
            id: journal.run.id,
            steps: board.reports,
            error: error.or(saved.err()),
        })
    }

    /// Says whether every selected step ended up with a result.
    fn schedule(
        &self,
        lease: &Lease,
        planner: &mut Planner<'a>,
        journal: &mut Journal,
        board: &mut Board<'a>,
    ) -> Result<bool> {
        let (sender, endings) = mpsc::channel();
        std::thread::scope(|threads| {
            loop {
                let no_cleaning = lease.pause_cleaning()?;
                let plan = planner.plan()?;
                if self.only {
                    self.selection.require_inputs(&plan)?;
                }
                lease.protect(
                    plan.iter()
                        .filter_map(Planned::trace)
                        .flat_map(|trace| [trace.key, trace.saved_state]),
                )?;
                journal.note(&plan)?;
                drop(no_cleaning);
                self.report_cached(&plan, board);

                let ready = self.ready(&plan, board);
                if !ready.is_empty() && self.part_of.is_none() {
                    journal.save(RunStatus::Running)?;
                }
                // A step keeps its threads to its end, so it shares them only with steps that take about as long.
                let busy: Vec<_> = board
                    .running
                    .keys()
                    .copied()
                    .chain(ready.iter().map(|planned| planned.index))
                    .collect();
                let alike = |step: &Step| {
                    busy.iter()
                        .filter(|index| self.pipeline.steps[**index].kind.name == step.kind.name)
                        .count()
                };
                for planned in ready {
                    let run = StepRun {
                        execution: self,
                        lease,
                        step: planned.step,
                        keyed: planned
                            .keyed
                            .clone()
                            .expect("a step that can run has a key"),
                        user_files: planner.user_files.clone(),
                        forced: planner.forced.contains(&planned.index),
                        threads: (self.machine.threads / alike(planned.step)).max(1),
                        progress: self.observer.started(planned),
                    };
                    board.running.insert(planned.index, run.keyed.trace.key);
                    let (sender, index) = (sender.clone(), planned.index);
                    threads.spawn(move || {
                        let ending = match self.selection.failed.get(&run.keyed.trace.key) {
                            Some(&kind) => Err(Error {
                                kind,
                                ..Error::failure("it failed above, with the same settings")
                            }),
                            None => run.run(),
                        };
                        drop(run);
                        sender.send((index, ending)).is_ok()
                    });
                }
                if board.running.is_empty() {
                    return Ok(plan.iter().all(|planned| planned.record.is_some()));
                }
                let (index, ending) = endings.recv().expect("a sender is held here");
                if matches!(ending, Ok(Ending::Ran(_))) {
                    planner.forced.remove(&index);
                }
                self.conclude(index, ending, board);
            }
        })
    }

    fn report_cached(&self, plan: &[Planned<'a>], board: &mut Board<'a>) {
        for planned in plan
            .iter()
            .filter(|planned| !board.running.contains_key(&planned.index))
        {
            let Some((record, trace)) = planned.record.as_ref().zip(planned.trace()) else {
                continue;
            };
            if board
                .reports
                .get(&planned.index)
                .is_none_or(|report| report.key != trace.key)
            {
                let report = StepReport {
                    step: planned.step,
                    key: trace.key,
                    status: Status::Cached(record.clone()),
                };
                self.observer.ended(&report);
                board.reports.insert(planned.index, report);
            }
        }
    }

    /// The steps to start now. Of several with one key, the first runs and the others find it cached.
    fn ready<'p>(&self, plan: &'p [Planned<'a>], board: &Board) -> Vec<&'p Planned<'a>> {
        let has_files = |index| {
            plan.iter()
                .any(|planned| planned.index == index && planned.state == State::Cached)
        };
        let failed = |index| {
            board
                .reports
                .get(index)
                .is_some_and(|report: &StepReport| report.record().is_none())
        };
        let mut keys: BTreeSet<_> = board.running.values().copied().collect();
        let free = if self.stop.load(Ordering::Relaxed) {
            0
        } else {
            self.jobs - board.running.len()
        };
        plan.iter()
            .filter(|planned| {
                planned.state == State::Run && !board.running.contains_key(&planned.index)
            })
            .filter(|planned| {
                !failed(&planned.index)
                    && planned.step.wires.iter().all(|wire| has_files(wire.from))
            })
            .filter(|planned| planned.trace().is_some_and(|trace| keys.insert(trace.key)))
            .take(free)
            .collect()
    }

    fn conclude(&self, index: usize, ending: Result<Ending>, board: &mut Board<'a>) {
        let (step, key) = (
            &self.pipeline.steps[index],
            board.running.remove(&index).expect("it was running"),
        );
        let attempts = board.attempts.entry(index).or_default();
        *attempts += 1;
        let status = match ending {
            Err(error) => Status::Failed(error.within(&step.name)),
            Ok(_) if *attempts > MOST_ATTEMPTS => Status::Failed(
                Error::failure("its files keep getting damaged")
                    .within(&step.name)
                    .remedy("check the disk"),
            ),
            Ok(Ending::Ran(record)) => Status::Ran(*record),
            Ok(Ending::FoundCached | Ending::InputDamaged) => return,
        };
        let report = StepReport { step, key, status };
        self.observer.ended(&report);
        board.reports.insert(index, report);
    }
}
