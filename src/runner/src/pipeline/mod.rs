//! A checked pipeline, the family of its variants, and its entry in the history of runs.

mod checked;
mod family;
mod history;
mod identity;

pub use checked::Pipeline;
pub use family::{Family, remove_published_scores};
pub use history::{portable_path, project_folder, restore_run};
pub use identity::{Identity, Unchecked};
