//! What a stage is: its settings, inputs, outputs and estimates. The runner and the stages meet only here.

mod estimate;
mod job;
pub mod schema;
mod settings;
mod shelf;
mod stage;

pub use estimate::{Cost, Estimate, EstimateRequest, KnownInput};
pub use job::{Job, Metrics, Outcome};
pub use settings::{OrOff, Settings};
pub use shelf::{Shelf, link_or_copy};
pub use stage::{Capacity, Forecast, Input, LocalFile, Output, ShelfKey, Stage, StageKind};
