//! Runs one step: takes its lock, checks its inputs, calls its stage and publishes the output.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use pipe_contract::{Job, Outcome};
use pipe_machine::Machine;
use pipe_messages::{Error, Progress, Result, panic_message};
use pipe_store::{Attempt, Check, FileIdentity, IfRecorded, Lease, Record, Store, UserFile};

use crate::graph::{Step, StepFile};
use crate::plan::Keyed;

/// How long to wait before trying again for a lock that another process holds.
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(50);

/// How an attempt at a step ended, if it did not fail.
pub enum Ending {
    /// The step ran, and has this record.
    Ran(Box<Record>),
    /// Another process ran the step in the meantime.
    FoundCached,
    /// An input was damaged. It has been set aside, and must be rebuilt first.
    InputDamaged,
}

/// One attempt at a step, which has a thread of its own.
pub struct StepRun<'a> {
    pub pipeline_name: &'a str,
    pub step: &'a Step,
    pub keyed: Keyed,
    /// The user's files, as they were when the key was computed.
    pub user_files: BTreeMap<PathBuf, UserFile>,
    /// Whether the step runs even if it is cached, and without its earlier saved state.
    pub forced: bool,
    pub store: &'a Store,
    pub lease: &'a Lease<'a>,
    /// This step's share of the machine.
    pub machine: Machine,
    /// Set once a signal has asked the program to stop.
    pub stop: &'a AtomicBool,
    pub progress: Box<dyn Progress + Send + 'a>,
}

impl StepRun<'_> {
    /// Makes the attempt. It first waits for any other process that is doing the same work.
    pub fn run(self) -> Result<Ending> {
        let keys = self.keyed.trace;
        let _lock = self.wait_for_lock()?;
        // The process that held the lock may have finished this very step.
        if self.store.whole_record(keys.key)?.is_some() && !self.forced {
            return Ok(Ending::FoundCached);
        }
        let start = Instant::now();
        let damaged_files = self.set_aside_damaged_inputs()?;
        if damaged_files > 0 {
            return Ok(Ending::InputDamaged);
        }
        if self.forced {
            // This sets earlier saved state aside, so that the stage starts from nothing.
            self.lease.begin_forced(keys.key, keys.saved_state)?;
        }

        let draft = self.lease.draft()?;
        let outcome = match self.run_stage(&draft) {
            Ok(outcome) => outcome,
            Err(error) => {
                // Other steps go on after a failure, and may need the space.
                let _ = fs::remove_dir_all(&draft);
                return Err(error);
            }
        };
        let mut record = self.publish(&draft, &outcome, start)?;
        self.lease.end_forced(keys.key)?;
        // Saved state with a key of its own stays, because other steps can resume from it.
        if self.step.stage.saved_state_key().is_none() {
            self.lease.clear_saved_state(keys.saved_state)?;
        }

        // The record may be that of another process, which published first.
        record.outcome = outcome;
        record.seconds = start.elapsed().as_secs_f64();
        Ok(Ending::Ran(Box::new(record)))
    }

    /// Takes the lock of the step's saved state. It is not the step's own key that is locked, so
    /// that a longer training waits for a shorter one and then resumes from its end.
    fn wait_for_lock(&self) -> Result<File> {
        let work = self.keyed.trace.saved_state;
        let purpose = format!("{} of {}", self.step.name, self.pipeline_name);
        let mut has_told_user = false;
        loop {
            let holder = match self.lease.try_lock(work, &purpose)? {
                Attempt::Taken(lock) => return Ok(lock),
                Attempt::Held(holder) => holder,
            };
            if has_told_user {
                thread::sleep(LOCK_RETRY_INTERVAL);
            } else {
                let note = format!("waiting for {holder}, which is running it");
                self.progress.note(&note);
                has_told_user = true;
            }
            if self.stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted("interrupted while waiting"));
            }
        }
    }

    /// Hashes the inputs again, sets aside each file that has changed, and returns their number.
    fn set_aside_damaged_inputs(&self) -> Result<usize> {
        let mut found = Vec::new();
        for input in &self.keyed.inputs {
            for damage in input.files.find_damage(&input.folder, Check::Contents) {
                found.push(damage.proven()?);
            }
        }
        for damage in &found {
            self.progress.warn(&format!("its input {damage}"));
            self.lease.set_aside(&damage.path)?;
        }
        Ok(found.len())
    }

    /// Lets the stage fill the folder `output`, and checks that what it read still matches the key.
    fn run_stage(&self, output: &Path) -> Result<Outcome> {
        let files_before = self.look_at_user_files()?;
        let result = self.call_stage(output);
        // This is checked even if the program failed, since it may have done the damage first.
        if self.step.stage.runs_programs() && self.set_aside_damaged_inputs()? > 0 {
            let message = "the program changed an input, which was set aside to be rebuilt";
            return Err(Error::usage(message).remedy("let it write only to its `outputs`"));
        }
        let outcome = result?;
        for (path, before) in files_before {
            let was_edited = FileIdentity::of(path)?.may_have_been_edited_since(&before);
            if was_edited || !self.user_files[path].is_unchanged(path)? {
                let message = format!("{} changed while it was being read", path.display());
                return Err(Error::usage(message).remedy("run again once it is complete"));
            }
        }
        Ok(outcome)
    }

    fn look_at_user_files(&self) -> Result<Vec<(&Path, FileIdentity)>> {
        let mut files = Vec::new();
        for file in &self.step.files {
            let path = file.found.path.as_path();
            files.push((path, FileIdentity::of(path)?));
        }
        Ok(files)
    }

    fn call_stage(&self, output: &Path) -> Result<Outcome> {
        let stage = &self.step.stage;
        let progress = self.progress.as_ref();
        let mut inputs = BTreeMap::new();
        for input in &self.keyed.inputs {
            inputs.insert(input.name.clone(), input.path.clone());
        }
        let mut local_files = BTreeMap::<_, BTreeMap<_, _>>::new();
        for StepFile { declared, found } in &self.step.files {
            let declaration = (declared.setting.clone(), declared.written.clone());
            let files = local_files.entry(declaration).or_default();
            files.insert(found.name.clone(), found.path.clone());
        }
        let saved_state = self.lease.saved_state(
            self.keyed.trace.saved_state,
            &self.step.name,
            stage.makes_model(),
            progress,
        );
        let job = Job {
            inputs,
            key_inputs: self.keyed.document["inputs"].clone(),
            local_files,
            hosted_files: self.keyed.hosted_files.as_ref(),
            output,
            saved_state: &saved_state,
            machine: &self.machine,
            progress,
            stop: self.stop,
            free_bytes: self.store.free_bytes(),
        };
        // A panic fails only this step, so that the others can finish.
        match catch_unwind(AssertUnwindSafe(|| stage.run(&job))) {
            Ok(result) => result,
            Err(panic) => Err(Error::own_fault().within(panic_message(panic.as_ref()))),
        }
    }

    fn publish(&self, draft: &Path, outcome: &Outcome, start: Instant) -> Result<Record> {
        let if_recorded = if self.forced {
            IfRecorded::Replace
        } else {
            IfRecorded::Keep
        };
        let describe = |output, files| Record {
            document: self.keyed.document.clone(),
            step: self.step.name.clone(),
            output,
            files,
            saved_state: self.keyed.trace.saved_state,
            is_model: self.step.stage.makes_model(),
            outcome: outcome.clone(),
            seconds: start.elapsed().as_secs_f64(),
        };
        self.lease.publish(draft, if_recorded, describe)
    }
}
