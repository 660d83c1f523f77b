//! Pipeline files, the graph of steps, keys, plans and execution. It knows no machine learning.

mod budget;
mod catalogue;
pub mod cluster;
mod definition;
mod execute;
mod files;
mod graph;
mod imports;
mod journal;
mod key;
mod pipeline;
mod plan;
mod reason;
mod schema;
mod step_run;
mod toml_tree;
mod variants;

pub use budget::{Budget, BudgetItem};
pub use catalogue::{Catalogue, Listed, is_pipeline_file};
pub use execute::{Execution, Observer, RunReport, Status, StepReport};
pub use files::{FoundFile, find_files};
pub use graph::Step;
pub use pipeline::Pipeline;
pub use plan::{Planned, Planner, Selection, State};
pub use reason::Reason;
pub use variants::Family;
