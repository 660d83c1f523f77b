//! Looks after the store: lists its runs, pins results, frees space and finds damage.

mod gc;
mod history;
mod pin;
mod verify;

pub use gc::{AffectedRun, Collection, GcOptions, StepSpace, UnusedModel, collect_garbage};
pub(crate) use history::name_in_history;
pub use history::{ListedRun, list_runs, run_title};
pub use pin::{PinRequest, pin, unpin};
pub use verify::{require_no_damage, verify};
