//! Compares translation systems on one test set.
//!
//! [`find_systems`] reads the translations of pipelines and files, and [`compare`] does the
//! statistics on them.

mod comparison;
mod find;
mod findings;
mod settings;
mod system;

pub use comparison::{CompareOptions, compare};
pub use find::{FindOptions, FoundSystems, find_systems};
pub use findings::{ChangedSentence, ComparedSystem, ExtraScore, Findings, ScoreEstimate};
pub use settings::insert_leaves;
pub use system::{System, Training};
