//! The work behind each command, as a library. It returns typed values, and never prints or exits.

mod catalogue;
pub mod markdown;
mod pipeline_model;

pub use catalogue::CATALOGUE;
pub use pipeline_model::{ModelOutput, pipeline_model};
