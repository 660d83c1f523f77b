//! Runs one step: lock, check the inputs, run, publish.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use pipe_contract::{Job, Outcome};
use pipe_machine::Machine;
use pipe_messages::{Error, Progress, Result};
use pipe_store::{Attempt, IfRecorded, Lease, Presence, Record, UserFile};

use crate::key::Keyed;
use crate::{Execution, FoundFile, Step};

pub enum Ending {
    Ran(Box<Record>),
    /// Another process ran it meanwhile.
    FoundCached,
    /// An input was set aside, and has to be rebuilt first.
    InputDamaged,
}

pub struct StepRun<'a> {
    pub execution: &'a Execution<'a>,
    pub lease: &'a Lease<'a>,
    pub step: &'a Step,
    pub keyed: Keyed,
    pub user_files: BTreeMap<PathBuf, UserFile>,
    pub forced: bool,
    pub threads: usize,
    pub progress: Box<dyn Progress + Send + 'a>,
}

impl StepRun<'_> {
    pub fn run(&self) -> Result<Ending> {
        let (store, lease, trace) = (self.execution.store, self.lease, self.keyed.trace);
        let _lock = self.wait_for_lock()?;
        let whole = store
            .record(trace.key)?
            .is_some_and(|record| matches!(store.presence(&record), Presence::Whole));
        if whole && !self.forced {
            return Ok(Ending::FoundCached);
        }
        let start = Instant::now();
        if self.set_aside_damaged_inputs()? {
            return Ok(Ending::InputDamaged);
        }
        if self.forced {
            lease.begin_forced(trace.key, trace.saved_state)?;
        }
        let draft = lease.draft()?;
        // Other steps go on after a failure, and may need the space.
        let outcome = self
            .run_stage(&draft)
            .inspect_err(|_| drop(fs::remove_dir_all(&draft)))?;
        let if_recorded = if self.forced {
            IfRecorded::Replace
        } else {
            IfRecorded::Keep
        };
        let record = lease.publish(&draft, if_recorded, |output, files| Record {
            document: self.keyed.document.clone(),
            step: self.step.name.clone(),
            output,
            files,
            saved_state: trace.saved_state,
            is_model: self.step.stage.makes_model(),
            outcome: outcome.clone(),
            seconds: start.elapsed().as_secs_f64(),
        })?;
        lease.end_forced(trace.key)?;
        if self.step.stage.saved_state_key().is_none() {
            lease.clear_saved_state(trace.saved_state)?;
        }
        Ok(Ending::Ran(Box::new(Record {
            outcome,
            seconds: start.elapsed().as_secs_f64(),
            ..record
        })))
    }

    /// Returns whether there were any.
    fn set_aside_damaged_inputs(&self) -> Result<bool> {
        let damage: Vec<_> = self
            .keyed
            .inputs
            .iter()
            .flat_map(|input| input.files.damage(&input.folder, true))
            .collect();
        for damage in &damage {
            self.progress.warn(&format!("its input {damage}"));
            self.lease.set_aside(&damage.path)?;
        }
        Ok(!damage.is_empty())
    }

    /// The lock is the shelf's, so a longer training waits for a shorter one and then goes on from it.
    fn wait_for_lock(&self) -> Result<File> {
        let (purpose, mut told) = (
            format!("{} of {}", self.step.name, self.execution.pipeline.name()),
            false,
        );
        loop {
            match self
                .lease
                .try_lock(self.keyed.trace.saved_state, &purpose)?
            {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::Held(holder) if !told => self
                    .progress
                    .note(&format!("waiting for {holder}, which is running it")),
                Attempt::Held(_) => std::thread::sleep(Duration::from_millis(50)),
            }
            told = true;
            if self.execution.stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted("interrupted while waiting"));
            }
        }
    }

    fn run_stage(&self, output: &Path) -> Result<Outcome> {
        let Self {
            execution,
            step,
            keyed,
            ..
        } = self;
        let mut local_files = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (file, FoundFile { name, path }) in step.files.iter().cloned() {
            local_files
                .entry((file.setting, file.written))
                .or_default()
                .insert(name, path);
        }
        let tensorboard = execution.machine.tensorboard.as_ref().map(|folder| {
            folder
                .join(execution.pipeline.folder_name())
                .join(&step.name)
        });
        let job = Job {
            inputs: keyed
                .inputs
                .iter()
                .map(|input| (input.name.clone(), input.path.clone()))
                .collect(),
            key_inputs: keyed.document["inputs"].clone(),
            local_files,
            output,
            saved_state: &self.lease.saved_state(
                keyed.trace.saved_state,
                &step.name,
                step.stage.makes_model(),
                &*self.progress,
            ),
            machine: &Machine {
                threads: self.threads,
                tensorboard,
                ..execution.machine.clone()
            },
            progress: &*self.progress,
            stop: execution.stop,
            free_bytes: execution.store.free_bytes(),
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| step.stage.run(&job)))
            .unwrap_or_else(|_| Err(Error::own_fault()));
        if step.stage.runs_programs() && self.set_aside_damaged_inputs()? {
            return Err(Error::usage(
                "the program changed an input, which was set aside to be rebuilt",
            )
            .remedy("let it write only to its `outputs`"));
        }
        let outcome = outcome?;
        for (_, FoundFile { path, .. }) in &step.files {
            if !self.user_files[path].is_unchanged(path)? {
                return Err(Error::usage(format!(
                    "{} changed while it was being read",
                    path.display()
                ))
                .remedy("run again once it is complete"));
            }
        }
        Ok(outcome)
    }
}
