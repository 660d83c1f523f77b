//! Estimates the time and memory of training and decoding, on this machine or on a GPU that is not
//! here.

mod counting;
mod gpu_model;
mod peak_memory;
mod processor;
mod sample_update;
mod timing;
mod workload;

pub use gpu_model::GpuModel;
pub use peak_memory::Memory;
pub use processor::Processor;
pub use workload::{Decoding, Update};
