//! Finds what the store holds of a pipeline's steps. The commands that read results all start here.

mod locate;
mod run_entry;
mod step_results;
mod step_settings;

pub use locate::{Located, locate, locate_output};
pub(crate) use locate::{is_of_model, is_table_or_json};
pub(crate) use run_entry::run_as_it_stands;
pub(crate) use step_results::nearest_step;
pub use step_results::{ResultStatus, StepResult, StepResults};
pub(crate) use step_settings::{CorpusLanguages, TrainSettings};
