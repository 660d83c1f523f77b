//! The work behind each command, as a library. It returns typed values, and never prints or exits.

mod catalogue;
pub mod cluster;
pub mod compare;
pub mod doctor;
pub mod export;
pub mod housekeeping;
pub mod init;
pub mod inspect;
pub mod markdown;
mod pipeline_model;
pub mod plan;
pub mod report;
pub mod rescore;
pub mod results;
pub mod run;
pub mod score;
pub mod translate;

pub use catalogue::CATALOGUE;
pub use pipeline_model::{ModelOutput, pipeline_model};
