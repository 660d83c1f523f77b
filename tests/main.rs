//! Drives the real `pipe`. Ignored tests are slow, or need `../shared` or Python; CI runs them too.

mod cache;
mod corpus;
mod decoding;
mod download;
#[cfg(target_os = "linux")]
mod faults;
mod formats;
mod harness;
mod housekeeping;
mod inspect;
mod pipelines;
mod processes;
mod property;
mod real_data;
mod training;
