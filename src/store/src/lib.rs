//! The store: a folder that holds every step's result, and the history of runs. It knows no stage.
//!
//! - An *output* is the folder that a step made, filed under the digest of its files.
//! - A [`Record`] leads from a step's key to its output.
//! - *Saved state* is the work of an unfinished step, such as checkpoints.
//! - The history holds each [`Run`], each pipeline's [`Latest`] state, and the user's [`Pin`]s.
//!
//! A [`Store`] reads, and a [`Lease`] on it writes. Whatever has its final name is whole: it is
//! written in the lease's own folder, synced, and then renamed. Files are changed through
//! `std::fs` alone, so that `tests/faults.c` can make each of those calls fail.

mod damage;
mod disk;
mod gc;
mod history;
mod incoming;
mod jobs;
mod lease;
mod liveness;
mod lock;
mod manifest;
mod process;
mod record;
mod record_file;
mod saved_state;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod user_files;
mod verify;

pub use damage::Damage;
pub use history::{Latest, Pin, Run, RunStatus, StepAttempt, StepTrace};
pub use incoming::Incoming;
pub use lease::Lease;
pub use lock::Attempt;
pub use manifest::{Check, Checksum, Manifest};
pub use record::{IfRecorded, Presence, Record};
pub use saved_state::{SavedEntries, SavedStateCopy, StoredSavedState};
pub use store::Store;
pub use survey::{Garbage, Sweep};
pub use user_files::{FileIdentity, UserFile};
pub use verify::Verification;
