//! Looks after the store: lists its runs, pins results, frees space and finds damage.

mod differences;
mod gc;
mod history;
mod pin;
mod verify;

pub use differences::Differences;
pub use gc::{AffectedRun, Collection, GcOptions, StepSpace, UnusedModel, collect_garbage};
pub(crate) use history::names_run;
pub use history::{ListedRun, list_runs, run_title};
pub use pin::{PinRequest, pin, unpin};
pub use verify::{require_no_damage, verify};
