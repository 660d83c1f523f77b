//! A checked pipeline, the family of its variants, and its entry in the history of runs.

mod checked;
mod family;
mod history;
mod identity;
mod sweep;
mod variants;

pub use checked::Pipeline;
pub use family::Family;
pub use history::{portable_path, project_folder, restore_run};
pub use identity::{Identity, Unchecked};
pub use sweep::{Point, SWEEP_TABLE};
pub use variants::remove_published_scores;
