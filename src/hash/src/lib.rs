//! Content digests and seeded random numbers. Stored results depend on every bit that these give.

mod digest;
mod keyed;
mod random;

pub use digest::Digest;
pub use keyed::keyed;
pub use random::Random;
