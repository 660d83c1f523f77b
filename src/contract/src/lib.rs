//! What a stage is: its settings, inputs, outputs and progress. The runner and the stages meet only here.

mod digest;
mod error;
mod estimate;
mod job;
mod random;
mod ranks;
pub mod schema;
mod settings;
mod shelf;
mod stage;
pub mod words;

pub use digest::Digest;
pub use error::{Error, ErrorKind, OnPath, Result};
pub use estimate::{Assumptions, Cost, Estimate, EstimateRequest, KnownInput};
pub use job::{Device, Engine, Job, Machine, Metrics, Outcome, Progress, Silent};
pub use random::Random;
pub use ranks::{Ranks, Team, all_reduce_timeout};
pub use settings::{OrOff, SettingError, Settings, keyed};
pub use shelf::{Shelf, link_or_copy};
pub use stage::{Capacity, Forecast, Input, LocalFile, Output, ShelfKey, Stage, StageKind};
