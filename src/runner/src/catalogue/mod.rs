//! Finds a pipeline by what the user calls it, and merges into it the pipelines that it uses.

mod imports;
mod load;
mod schema;
mod source;

pub use load::{Catalogue, Listed};
pub use source::is_pipeline_file;
