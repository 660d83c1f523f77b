//! The work behind each command, as a library. It returns typed values, and never prints or exits.
//!
//! Each public module serves one command or a few related ones. Long work tells its caller how it
//! is going through a [`Reporter`], or through a callback that takes events.

mod catalogue;
pub mod cluster;
pub mod compare;
pub mod doctor;
pub mod export;
pub mod hardware;
pub mod housekeeping;
pub mod init;
pub mod inspect;
mod languages;
pub mod markdown;
mod pipeline_model;
pub mod plan;
pub mod remote;
pub mod report;
mod reporter;
pub mod rescore;
pub mod results;
pub mod run;
pub mod score;
pub mod show;
mod step_choice;
pub mod sweep;
pub mod translate;
mod whole_file;

pub use catalogue::CATALOGUE;
pub use languages::LanguagePair;
pub use pipeline_model::{ModelOutput, NamedModel, pipeline_model};
pub use reporter::{Quiet, Reporter};
pub use step_choice::StepChoice;
pub use whole_file::write_whole_file;
