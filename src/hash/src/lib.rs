//! The functions whose every bit stored results depend on: content digests and seeded random numbers.

mod digest;
mod keyed;
mod random;

pub use digest::Digest;
pub use keyed::keyed;
pub use random::Random;
