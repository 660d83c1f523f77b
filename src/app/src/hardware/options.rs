//! The options that say what computes.

use std::thread;

use pipe_machine::{Device, Engine, Machine};
use pipe_messages::Result;
use pipe_model::{CpuPath, Gpu};
use pipe_runner::Planned;
use serde::{Deserialize, Serialize};

use super::device::DeviceChoice;

/// The hardware that a command computes on. None of these options is part of a step's key.
///
/// A job's spec stores them, so their serialised form must not change.
#[derive(Clone, Serialize, Deserialize)]
pub struct HardwareOptions {
    /// The CPU, or one or more GPUs.
    #[serde(rename = "place")]
    pub device: DeviceChoice,
    /// The number of threads. If it is unset, there is one for each core.
    pub threads: Option<usize>,
    /// The implementation of the model's operations.
    #[serde(with = "StoredEngine")]
    pub engine: Engine,
    /// Whether the network must not be used.
    pub offline: bool,
}

/// Lets serde read and write an [`Engine`].
#[derive(Serialize, Deserialize)]
#[serde(remote = "Engine")]
enum StoredEngine {
    Fused,
    Portable,
}

impl HardwareOptions {
    /// Checks that `device` works, and returns a machine that computes on it.
    ///
    /// It also starts the process's thread pool, so a process can call it only once.
    pub fn machine(&self, device: Device) -> Result<Machine> {
        CpuPath::chosen()?;
        self.require(device)?;
        let threads = self.threads.unwrap_or_else(available_cores);
        pipe_stages::use_threads(threads)?;
        Ok(Machine {
            threads,
            device,
            engine: self.engine,
            mirror: None,
            offline: self.offline,
            tensorboard: None,
            rank_group: None,
        })
    }

    /// Returns a device for each of up to `jobs` variants that run side by side. Each GPU takes one,
    /// and unless the options name GPUs, all of the machine's are used.
    pub fn side_by_side(&self, jobs: usize) -> Result<Vec<Device>> {
        let gpu_count = match self.device {
            DeviceChoice::Auto | DeviceChoice::AnyGpu if Gpu::is_supported() => Gpu::count()?,
            _ => 0,
        };
        let mut devices = match self.device {
            _ if gpu_count > 0 => (0..gpu_count).map(Device::Cuda).collect(),
            DeviceChoice::Auto | DeviceChoice::Cpu => vec![self.device.single()?; jobs],
            DeviceChoice::AnyGpu | DeviceChoice::Gpus(_) => self.device.devices(),
        };
        devices.truncate(jobs);
        for &device in &devices {
            self.require(device)?;
        }
        Ok(devices)
    }

    /// Fails if `device` is a GPU that cannot be opened.
    pub(crate) fn require(&self, device: Device) -> Result<()> {
        if let Device::Cuda(index) = device
            && let Err(error) = Gpu::open(index)
        {
            return Err(error.within(format_args!("--device {}", self.device)));
        }
        Ok(())
    }
}

/// Returns the number of cores that this process may use.
pub fn available_cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Fails if a step of `plan` will need a GPU that cannot be opened. The user should learn of that
/// at the start, and not after a long download.
pub fn require_gpu_for(plan: &[Planned], machine: &Machine) -> Result<()> {
    let needs_gpu = |planned: &Planned| planned.record.is_none() && planned.step.stage.uses_gpu();
    if plan.iter().any(needs_gpu) {
        pipe_model::open_gpu(machine.device)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_options_in_a_job_spec_keep_their_stored_form() {
        let stored = json!({
            "place": {"device": "cuda:0,2"},
            "threads": null,
            "engine": "Portable",
            "offline": true,
        });
        let options: HardwareOptions = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(options.device, DeviceChoice::Gpus(vec![0, 2]));
        assert_eq!(options.engine, Engine::Portable);
        assert_eq!(serde_json::to_value(&options).unwrap(), stored);
    }
}
