//! All that the program prints. Data goes to stdout, and progress and messages go to stderr.

mod budget;
mod kernels;
mod progress;
mod reporter;
mod stderr;
mod stdout;
mod table;

pub use budget::budget_table;
pub use kernels::kernel_tables;
pub use progress::StepDisplay;
pub use reporter::{RANK_MESSAGES, Stderr, Warnings};
pub use stderr::{error, hide_caught_panics, message, warning};
pub use stdout::{data, error_json, exact_data, is_stdout_closed, json};
pub use table::{csv, table};
