//! Reads the XML formats.
//!
//! `units` streams a file as small trees of elements, and each format makes rows of those. No DTD
//! is read, so no entity that a file defines is expanded or fetched.

mod element;
mod segment;
pub mod tmx;
mod units;
pub mod wmt;
pub mod xliff;

pub use units::root_name;
