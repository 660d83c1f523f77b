//! Finds out what this machine has.

use pipe_machine::Device;
use pipe_messages::{Error, ErrorKind, Result};
use pipe_model::{CpuPath, Gpu, HostMemory, unused_gpu};
use pipe_store::Store;

use crate::hardware::available_cores;

/// The processor, memory, GPU and disk that a run would have.
pub struct MachineReport {
    /// The instruction set that the CPU's kernels use.
    pub cpu_path: CpuPath,
    /// The number of cores that this process may use.
    pub cores: usize,
    /// The host's memory, if the system tells.
    pub memory: Option<HostMemory>,
    /// The free space on the store's disk, if the system tells.
    pub free_disk_bytes: Option<u64>,
    /// The GPU, or why there is none to use.
    pub gpu: GpuSearch,
}

/// What came of looking for a GPU.
pub enum GpuSearch {
    /// The GPU is open.
    Found(Gpu),
    /// There is none that this program could use, for the given reason. That is no fault.
    Absent(String),
    /// A GPU is there, but it cannot be opened.
    Broken(Error),
}

impl MachineReport {
    /// Looks at the machine. It fails if `device` names a GPU that cannot be opened.
    pub fn read(store: &Store, device: Device) -> Result<Self> {
        Ok(Self {
            cpu_path: CpuPath::chosen()?,
            cores: available_cores(),
            memory: HostMemory::read(),
            free_disk_bytes: store.free_bytes(),
            gpu: find_gpu(device)?,
        })
    }
}

fn find_gpu(device: Device) -> Result<GpuSearch> {
    match device {
        Device::Cuda(index) => Ok(GpuSearch::Found(Gpu::open(index)?)),
        Device::Cpu => Ok(GpuSearch::Absent("not looked for".to_owned())),
        Device::Auto => Ok(find_first_gpu()),
    }
}

fn find_first_gpu() -> GpuSearch {
    if let Some(reason) = unused_gpu() {
        return GpuSearch::Absent(reason);
    }
    match Gpu::open(0) {
        Ok(gpu) => GpuSearch::Found(gpu),
        Err(error) if error.kind == ErrorKind::Usage => GpuSearch::Absent(error.message),
        Err(error) => GpuSearch::Broken(error),
    }
}
