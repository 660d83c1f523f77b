//! Drives the real `pipe`. Ignored tests are slow, or need `../shared` or Python; CI runs them too.

mod adapting;
mod cache;
mod cleaning;
mod compare;
mod corpus;
mod cuda;
mod decoding;
mod download;
mod export;
#[cfg(target_os = "linux")]
mod faults;
mod formats;
mod harness;
mod housekeeping;
mod init;
mod inspect;
mod lineage;
mod manual;
mod parsing;
mod pipelines;
mod processes;
mod programs;
mod property;
mod real_data;
mod real_formats;
mod report;
mod training;
mod variants;
