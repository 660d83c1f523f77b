//! Tests of whole models: their gradients, their searches, their files, and their training on
//! several ranks.

mod buckets;
mod cuda;
mod decoding;
mod files;
mod gradients;
mod parallel;
mod search;
#[path = "../../../ops/src/tests/simulator.rs"]
mod simulator;
mod tiny_models;
mod training;
