//! Turns the user's choice of device, threads and engine into the `Machine` that steps run on.

mod device;
mod options;
mod workers;

pub use device::DeviceChoice;
pub use options::HardwareOptions;
pub(crate) use options::{available_cores, require_gpu_for};
pub use workers::{RankMessages, Workers};
