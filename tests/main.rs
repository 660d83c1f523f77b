//! Drives the real `pipe`. Ignored tests are slow, or need `../shared`, Python or Slurm; CI runs
//! them too.

mod adapting;
mod alignment;
mod budget;
mod cache;
mod cleaning;
mod cluster;
mod compare;
mod corpus;
mod cuda;
mod decoding;
mod documents;
mod download;
#[cfg(feature = "cuda")]
mod driver;
#[cfg(target_os = "linux")]
mod exit_codes;
mod export;
#[cfg(target_os = "linux")]
mod faults;
mod formats;
mod harness;
mod housekeeping;
mod init;
mod inspect;
mod integrity;
// The library would link this program to NVIDIA's driver, which the tests of `driver` do without.
#[cfg(not(feature = "cuda"))]
mod library;
mod limits;
mod lineage;
mod manual;
#[cfg(feature = "mpi")]
mod mpi;
mod normalization;
mod optimisers;
mod parsing;
mod pipelines;
mod pretrained;
mod processes;
mod programs;
mod property;
mod real_data;
mod real_formats;
mod regularisers;
mod remote;
mod report;
mod scores;
mod serve;
mod shortlist;
mod show;
mod sweeps;
mod training;
mod user_files;
mod variants;
mod wmt14;
