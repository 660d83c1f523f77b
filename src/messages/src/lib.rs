//! What the program tells its user: errors, progress, and the wording of numbers and suggestions.

mod error;
mod panics;
mod progress;
mod setting_error;
pub mod words;

pub use error::{Error, ErrorKind, OnPath, Result};
pub use panics::{catch_panic, is_panic_caught, panic_message};
pub use progress::{Progress, Silent};
pub use setting_error::SettingError;
