//! Finds what the store holds of a pipeline's steps. The commands that read results all start here.

mod locate;
mod step_results;
mod step_settings;

pub use locate::{Located, locate, locate_output};
pub(crate) use locate::{is_of_model, is_table_or_json};
pub use step_results::{ResultStatus, StepResult, StepResults};
pub(crate) use step_settings::{CorpusLanguages, TrainSettings};
