//! Files that a step takes from a server, under a name that may come to stand for other files.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use pipe_hash::Digest;
use pipe_messages::{Progress, Result};
use serde::{Deserialize, Serialize};

/// A place on a server, such as a branch of a model's repository.
///
/// Each run looks it up before it plans, and the store remembers the answer. The step's key holds
/// the files' digests, and every other command goes by what the store remembers.
pub trait HostedSource {
    /// Returns the name under which the store remembers the answer, such as `org/model@main`.
    fn name(&self) -> String;

    /// Finds out which files the name stands for now, and fetches them if they are new.
    fn look_up(&self, lookup: &Lookup) -> Result<HostedFiles>;
}

/// What a [`HostedSource`] stood for when it was looked up.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HostedFiles {
    /// The server's lasting name for these files, such as a commit. It is in no key.
    pub revision: String,
    /// The digest of each file that the step reads, by the file's name.
    pub digests: BTreeMap<String, Digest>,
}

/// Everything that a [`HostedSource`] may use to look itself up.
pub struct Lookup<'a> {
    /// The last answer. It stands if the server cannot be asked.
    pub known: Option<&'a HostedFiles>,
    /// Whether the network must not be used.
    pub offline: bool,
    /// Where progress, notes and warnings go.
    pub progress: &'a dyn Progress,
    /// Set once a signal has asked the program to stop.
    pub stop: &'a AtomicBool,
}
