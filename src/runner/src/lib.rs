//! Turns pipeline files into steps, and runs those that are not cached. It knows no machine
//! learning.
//!
//! A run goes through the modules in this order:
//!
//! 1. `catalogue` finds a pipeline by name, and follows `extends` and imported steps.
//! 2. `definition` holds the merged settings, and remembers where each was written.
//! 3. `pipeline` makes a [`Pipeline`] of them for each variant and seed.
//! 4. `graph` lets each stage check its settings, and connects inputs to outputs.
//! 5. `plan` computes each step's key, and looks it up in the store. It changes nothing.
//! 6. `execute` runs the steps that are ready, or [`cluster`] submits them as jobs.

mod catalogue;
pub mod cluster;
mod definition;
mod execute;
mod graph;
mod pipeline;
mod plan;
mod work_count;

pub use catalogue::{Catalogue, Listed, is_pipeline_file};
pub use execute::{Execution, Observer, RunReport, Status, StepReport};
pub use graph::{FoundFile, Hidden, Step, find_files};
pub use pipeline::{Family, Pipeline, Point};
pub use plan::{Budget, BudgetItem, Planned, Planner, Reason, RemoteUse, Selection, State};
pub use work_count::{WorkCount, WorkCounter};
