//! Packs a matmul's right operand: lays it out in the order in which the kernel reads it.
//!
//! The operand is `[depth, columns]`, where the depth is the dimension that is summed over. The
//! depth is cut into *blocks* that fit in the cache, and the columns into *panels* whose sums fit
//! in the registers.

mod layout;
mod rows;
mod weight;

pub use layout::Operand;
pub use rows::PackedRows;
pub use weight::PackedWeight;
