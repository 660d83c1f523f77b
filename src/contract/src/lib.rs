//! What a stage is: its settings, inputs, outputs and estimates. The runner and the stages meet only here.

mod estimate;
mod job;
mod saved_state;
pub mod schema;
mod settings;
mod stage;

pub use estimate::{Cost, Estimate, EstimateRequest, KnownInput};
pub use job::{Job, Metrics, Outcome};
pub use saved_state::{SavedState, link_or_copy};
pub use settings::{OrOff, Settings};
pub use stage::{Capacity, Forecast, Input, LocalFile, Output, SavedStateKey, Stage, StageKind};
