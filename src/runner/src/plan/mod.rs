//! Works out which steps are cached and which must run, why, and at what cost.
//!
//! Planning changes nothing. A run plans again after every step, so `pipe plan` and `pipe run`
//! cannot disagree.

mod budget;
mod key;
mod planned;
mod planner;
mod reason;
mod selected_steps;
mod selection;

pub use budget::{Budget, BudgetItem};
pub(crate) use key::Keyed;
pub(crate) use planned::is_complete;
pub use planned::{Planned, State};
pub use planner::{Planner, RemoteUse};
pub use reason::Reason;
pub(crate) use selected_steps::SelectedSteps;
pub use selection::Selection;
