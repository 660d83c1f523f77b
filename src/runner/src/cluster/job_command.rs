//! The command line that a job runs.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use pipe_hash::Digest;
use pipe_store::Store;
use serde_json::Value;

use crate::Step;

/// The program that jobs run, and the options that it gets.
pub struct JobCommand {
    /// This program.
    pub program: PathBuf,
    /// Another build of it, for the steps that have GPUs.
    pub gpu_program: Option<PathBuf>,
    /// Reaches each job as the `options` of its spec.
    pub options: Value,
}

impl JobCommand {
    /// Returns `[srun ...] pipe job HASH --store DIR` for the job of `step`.
    pub(super) fn line(
        &self,
        step: &Step,
        definition_hash: Digest,
        store: &Store,
    ) -> Vec<OsString> {
        let mut line: Vec<OsString> = Vec::new();
        if step.ranks() > 1 {
            line.push("srun".into());
            line.push("--kill-on-bad-exit=1".into());
            line.extend(step.resources.cpus_flag().map(OsString::from));
            if env::var_os("SLURM_MPI_TYPE").is_none() {
                line.push("--mpi=pmix".into());
            }
        }
        let program = match &self.gpu_program {
            Some(gpu_program) if step.gpus() > 0 => gpu_program,
            _ => &self.program,
        };
        line.push(program.into());
        line.push("job".into());
        line.push(definition_hash.to_string().into());
        line.push("--store".into());
        line.push(store.root().into());
        line
    }
}
