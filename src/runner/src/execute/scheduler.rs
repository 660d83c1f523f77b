//! Starts the steps that are ready, and plans again after each one, until nothing more can run.
//!
//! Planning again is what stops a rebuild early: if a step reruns to the same bytes, the steps
//! after it get their old keys and are found in the cache.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::thread::Scope;

use pipe_hash::Digest;
use pipe_machine::Machine;
use pipe_messages::{Error, Result};
use pipe_store::{Lease, RunStatus};

use super::execution::Execution;
use super::fetcher::Fetcher;
use super::journal::Journal;
use super::report::{Observer, Status, StepReport};
use super::step_run::{Ending, StepRun};
use crate::graph::Step;
use crate::plan::{Planned, Planner, Reason, Selection, State};

/// A step that needs more attempts than this keeps losing its files, as on a failing disk.
const MOST_ATTEMPTS: usize = 4;

/// The state of a run while it goes on. Each map is by the step's index.
///
/// The pipeline lives for `'a`, and the call of [`Execution::run`] lasts for `'run`.
pub struct Scheduler<'run, 'a> {
    execution: &'run Execution<'a>,
    observer: &'run dyn Observer,
    lease: &'run Lease<'run>,
    planner: Planner<'a>,
    /// The key of each step that is running.
    running: BTreeMap<usize, Digest>,
    /// How many attempts at each step have ended.
    attempts: BTreeMap<usize, usize>,
    pub reports: BTreeMap<usize, StepReport<'a>>,
}

impl<'run, 'a> Scheduler<'run, 'a> {
    pub fn new(
        execution: &'run Execution<'a>,
        observer: &'run dyn Observer,
        lease: &'run Lease<'run>,
        planner: Planner<'a>,
    ) -> Self {
        Self {
            execution,
            observer,
            lease,
            planner,
            running: BTreeMap::new(),
            attempts: BTreeMap::new(),
            reports: BTreeMap::new(),
        }
    }

    /// Runs steps, each on a new thread, until none is running or ready. Returns the last plan.
    pub fn run_steps<'scope>(
        &mut self,
        threads: &'scope Scope<'scope, '_>,
        journal: &mut Journal,
    ) -> Result<Vec<Planned<'a>>>
    where
        'run: 'scope,
    {
        let execution = self.execution;
        let (sender, endings) = mpsc::channel();
        let mut fetcher = Fetcher::new(self.lease, self.observer);
        let mut unchanged = Vec::new();
        loop {
            let mut plan = self.plan_and_protect(unchanged, journal)?;
            while !fetcher.supply(&self.planner, &plan)? {
                plan = self.plan_and_protect(Vec::new(), journal)?;
            }
            self.report_cached(&plan);

            let ready = self.ready_steps(&plan);
            for planned in &ready {
                journal.note_start(planned);
            }
            if !ready.is_empty() && execution.part_of.is_none() {
                journal.save(RunStatus::Running)?;
            }
            // All of these count as running before any starts, so that they share the threads.
            for planned in &ready {
                let trace = planned.trace().expect("a step that can run has a key");
                self.running.insert(planned.index, trace.key);
            }
            for planned in ready {
                let index = planned.index;
                let step_run = self.prepare(planned);
                let sender = sender.clone();
                threads.spawn(move || {
                    let ending = run_unless_failed(step_run, &execution.selection);
                    // Nobody receives this if planning has failed in the meantime.
                    let _ = sender.send((index, ending));
                });
            }

            if self.running.is_empty() {
                return Ok(plan);
            }
            let (index, ending) = endings.recv().expect("this function holds a sender");
            unchanged = match &ending {
                Ok(Ending::Ran(record)) => unaffected_by(record.key(), plan),
                _ => Vec::new(),
            };
            if matches!(ending, Ok(Ending::FoundCached)) {
                journal.forget_start(&execution.pipeline.steps[index]);
            }
            self.finish_attempt(index, ending);
        }
    }

    /// Makes a plan, and keeps `gc` from removing anything that it relies on.
    fn plan_and_protect(
        &self,
        unchanged: Vec<Planned<'a>>,
        journal: &mut Journal,
    ) -> Result<Vec<Planned<'a>>> {
        let _no_cleaning = self.lease.pause_cleaning()?;
        let plan = self.planner.plan_again(unchanged)?;
        if self.execution.only {
            self.execution.selection.require_inputs(&plan)?;
        }
        let traces = plan.iter().filter_map(Planned::trace);
        self.lease.protect(traces.flat_map(|trace| trace.keys()))?;
        journal.note(&plan)?;
        Ok(plan)
    }

    /// Reports each step that has a result, unless it has been reported with the same key.
    fn report_cached(&mut self, plan: &[Planned<'a>]) {
        for planned in plan {
            let (Some(record), Some(trace)) = (&planned.record, planned.trace()) else {
                continue;
            };
            let earlier = self.reports.get(&planned.index);
            let is_reported = earlier.is_some_and(|report| report.key == trace.key);
            if !is_reported && !self.running.contains_key(&planned.index) {
                self.report(planned.index, trace.key, Status::Cached(record.clone()));
            }
        }
    }

    /// Returns the steps to start now. Of several that have the same key, only the first is
    /// started, and the others later find it cached.
    fn ready_steps<'plan>(&self, plan: &'plan [Planned<'a>]) -> Vec<&'plan Planned<'a>> {
        let mut ready = Vec::new();
        if self.execution.stop.load(Ordering::Relaxed) {
            return ready;
        }
        let free_slots = self.execution.jobs - self.running.len();
        let mut busy_keys: BTreeSet<Digest> = self.running.values().copied().collect();
        for planned in plan {
            if ready.len() < free_slots
                && self.can_start(planned, plan)
                && let Some(trace) = planned.trace()
                && !busy_keys.contains(&trace.key)
            {
                busy_keys.insert(trace.key);
                ready.push(planned);
            }
        }
        ready
    }

    /// Returns whether a step has to run, has neither started nor failed, and has all its inputs.
    fn can_start(&self, planned: &Planned, plan: &[Planned]) -> bool {
        let report = self.reports.get(&planned.index);
        let has_failed = report.is_some_and(|report| matches!(report.status, Status::Failed(_)));
        let is_cached = |index| {
            plan.iter()
                .any(|source| source.index == index && source.state == State::Cached)
        };
        planned.state == State::Run
            && !self.running.contains_key(&planned.index)
            && !has_failed
            && planned.step.sources().all(is_cached)
    }

    /// Gathers what a step's thread needs, and tells the observer that the step starts.
    fn prepare(&self, planned: &Planned<'a>) -> StepRun<'run> {
        let execution = self.execution;
        let keyed = planned.keyed.clone();
        StepRun {
            pipeline_name: execution.pipeline.name(),
            step: planned.step,
            keyed: keyed.expect("a step that can run has a key"),
            user_files: self.planner.outside.user.clone(),
            forced: self.planner.forced.contains(&planned.index),
            store: execution.store,
            lease: self.lease,
            machine: self.machine_for(planned.step),
            stop: execution.stop,
            progress: self.observer.started(planned),
        }
    }

    /// Returns a running step's share of the machine.
    fn machine_for(&self, step: &Step) -> Machine {
        let pipeline = self.execution.pipeline;
        let mut machine = self.execution.machine.clone();
        // A step keeps its threads to its end. So it shares them only with steps of the same
        // stage, which take about as long.
        let running = self.running.keys().map(|&index| &pipeline.steps[index]);
        let sharing = running.filter(|other| other.is(step.kind)).count();
        machine.threads = (machine.threads / sharing).max(1);
        if let Some(folder) = &mut machine.tensorboard {
            folder.push(pipeline.identity.folder_name());
            folder.push(&step.name);
        }
        machine
    }

    /// Notes the end of an attempt at a step, and reports the step unless it is to be planned anew.
    fn finish_attempt(&mut self, index: usize, ending: Result<Ending>) {
        let name = &self.execution.pipeline.steps[index].name;
        let key = self.running.remove(&index).expect("the step was running");
        if matches!(ending, Ok(Ending::Ran(_))) {
            self.planner.forced.remove(&index);
        }
        let attempts = self.attempts.entry(index).or_default();
        *attempts += 1;

        let status = match ending {
            Err(error) => Status::Failed(error.within(name)),
            Ok(_) if *attempts > MOST_ATTEMPTS => {
                let error = Error::failure("its files keep getting damaged");
                Status::Failed(error.within(name).remedy("check the disk"))
            }
            Ok(Ending::Ran(record)) => Status::Ran(*record),
            // The next plan finds the result, or rebuilds the input.
            Ok(Ending::FoundCached | Ending::InputDamaged) => return,
        };
        self.report(index, key, status);
    }

    fn report(&mut self, index: usize, key: Digest, status: Status) {
        let step = &self.execution.pipeline.steps[index];
        let report = StepReport { step, key, status };
        self.observer.ended(&report);
        self.reports.insert(index, report);
    }
}

/// Returns the steps of a plan that need not be looked up again after a step has run with `key`.
/// This keeps a run of many steps from reading each record once for every step.
fn unaffected_by(key: Digest, mut plan: Vec<Planned>) -> Vec<Planned> {
    // Whether an output that `gc` removed is rebuilt depends on the steps after it.
    let was_collected = |planned: &Planned| {
        planned.state == State::Collected || matches!(planned.reasons[..], [Reason::Collected])
    };
    if plan.iter().any(was_collected) {
        return Vec::new();
    }
    plan.retain(|planned| planned.trace().is_none_or(|trace| trace.key != key));
    plan
}

/// Runs a step, unless its key has already failed for another variant or seed.
fn run_unless_failed(step_run: StepRun, selection: &Selection) -> Result<Ending> {
    match selection.failed.get(&step_run.keyed.trace.key) {
        Some(&kind) => Err(Error::new(kind, "it failed above, with the same settings")),
        None => step_run.run(),
    }
}
