//! The interface between the runner and the stages, which meet nowhere else.
//!
//! A *stage* is a kind of work, such as `train` or `decode`. A *step* is one table of a pipeline
//! file: a stage with particular settings. To add a stage, read [`Stage`] and then [`Job`].

mod estimate;
mod hosted;
mod inherited;
mod inputs;
mod job;
mod outcome;
mod outputs;
mod saved_state;
pub mod schema;
mod settings;
mod stage;

pub use estimate::{Cost, Estimate, EstimateRequest, KnownInput};
pub use hosted::{HostedFiles, HostedSource, Lookup};
pub use inherited::{Inherited, Relation};
pub use inputs::{Input, LocalFile};
pub use job::Job;
pub use outcome::{Metrics, Outcome};
pub use outputs::{Capacity, Output};
pub use saved_state::{Forecast, SavedState, SavedStateKey, link_or_copy};
pub use settings::{OrOff, Settings};
pub use stage::{Stage, StageKind};
