//! The cases that run each operation of a back end, with a file for each group of operations.
//!
//! Every list of shapes starts with the two that the short check uses: an odd one and a usual one.

mod adam;
mod attention;
mod embedding_and_norm;
mod ensemble;
mod inputs;
mod linear;
mod muon;
mod output;
mod r_drop;

pub use adam::AdamCase;
pub use attention::AttentionCase;
pub use embedding_and_norm::EmbedAndNorm;
pub use ensemble::EnsembleCase;
pub use inputs::LENGTHS;
pub use linear::LinearCase;
pub use muon::MuonCase;
pub use output::OutputCase;
pub use r_drop::RDropCase;
