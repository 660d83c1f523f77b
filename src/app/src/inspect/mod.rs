//! Looks into a step's output or a Parquet file.
//!
//! [`Contents`] lists its files and queries its tables. [`InspectedStep`] traces rows and updates
//! back to the user's files, and [`Statistics`] measures what the files do not show by themselves.

mod contents;
mod lineage;
mod statistics;

pub use contents::{Contents, FileEntry};
pub use lineage::InspectedStep;
pub use pipe_query::{Rows, Summary};
pub use statistics::{SideStatistics, Statistics};
