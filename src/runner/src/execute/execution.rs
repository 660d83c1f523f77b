//! What a run in this process is asked to do.

use std::sync::atomic::AtomicBool;

use pipe_machine::Machine;
use pipe_store::Store;

use crate::pipeline::Pipeline;
use crate::plan::{RemoteUse, Selection};

/// A run of one pipeline in this process. Fill it in, and call [`Self::run`].
pub struct Execution<'a> {
    /// The pipeline to run.
    pub pipeline: &'a Pipeline,
    /// The store that caches the results.
    pub store: &'a Store,
    /// Where to take the results from that the store lacks.
    pub remote: Option<RemoteUse<'a>>,
    /// The steps to run.
    pub selection: Selection,
    /// The steps of the whole run, if this is only one part of a run that was submitted to a
    /// cluster. The history has one entry for all the parts.
    pub part_of: Option<Selection>,
    /// Whether to fail, as `--only` does, rather than run a step that `selection` does not name.
    pub only: bool,
    /// The device and the threads that the steps share.
    pub machine: Machine,
    /// How many steps may run at the same time.
    pub jobs: usize,
    /// Setting this asks the running steps to save their work and stop.
    pub stop: &'a AtomicBool,
}
