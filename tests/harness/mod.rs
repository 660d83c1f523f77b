//! A project folder with a tiny pipeline, and ways to run `pipe` in it and look at what it did.

mod answer;
mod files;
mod live;
mod process;
mod project;
mod report;
mod server;
#[path = "../../src/ops/src/tests/simulator.rs"]
mod simulator;
mod slurm;

pub use answer::Answer;
pub use files::{
    archive, contents, copy_folder, damage, flip_a_bit, gzip, in_repository, list, shared,
};
pub use live::Live;
#[cfg(feature = "mpi")]
pub use process::Process;
pub use project::{ALL, ENDLESS, NONE, Project, TINY, expand, python};
pub use report::{Report, column};
pub use server::{Reply, Server};
pub use slurm::{Cluster, log};
