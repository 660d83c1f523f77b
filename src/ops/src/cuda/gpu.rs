//! Finds a GPU, real or simulated, and opens it.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use pipe_messages::{Error, ErrorKind, Result};

use super::counter::Counter;
use super::device::Device;
use super::properties::Properties;
use super::simulator::Simulator;
use crate::Portable;

/// An open GPU, with one queue of work.
#[derive(Clone)]
pub struct Gpu {
    pub properties: Properties,
    pub(crate) device: Arc<dyn Device>,
    /// The back end that runs candle's own kernels on the same GPU.
    pub portable: Portable,
}

impl Gpu {
    const SIMULATOR: &str = "PIPE_CUDA_SIMULATOR";

    fn simulator() -> Option<std::ffi::OsString> {
        std::env::var_os(Self::SIMULATOR).filter(|library| !library.is_empty())
    }

    /// Whether this program can use a GPU at all.
    pub fn is_supported() -> bool {
        cfg!(feature = "cuda") || Self::simulator().is_some()
    }

    /// Returns how many GPUs this process can see. A driver that is there but does not work is an
    /// error.
    pub fn count() -> Result<usize> {
        if Self::simulator().is_some() {
            return Ok(number("SIMULATED_CARDS").unwrap_or(1));
        }
        #[cfg(feature = "cuda")]
        return super::discovery::count(|| Self::listed_by_nvidia_smi().is_some());
        #[cfg(not(feature = "cuda"))]
        Err(Self::unsupported())
    }

    fn require(ordinal: usize) -> Result<()> {
        let count = Self::count()?;
        if ordinal < count {
            return Ok(());
        }
        let problem =
            format!("there is no GPU {ordinal}: the driver lists {count}, numbered from 0");
        let remedy = "see `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --device cpu";
        Err(Error::usage(problem).remedy(remedy))
    }

    /// Opens the GPU with that index, or the simulator if `PIPE_CUDA_SIMULATOR` is set.
    pub fn open(ordinal: usize) -> Result<Self> {
        Self::require(ordinal)?;
        let Some(library) = Self::simulator() else {
            return Self::open_real(ordinal);
        };
        let total_bytes = number("SIMULATED_MEMORY").unwrap_or(1 << 30);
        let free_bytes = number("SIMULATED_FREE_MEMORY").unwrap_or(total_bytes);
        let mut gpu = Self::simulated(Path::new(&library), total_bytes, free_bytes)?;
        gpu.properties.generation.0 = number("SIMULATED_GENERATION").unwrap_or(9) as i32;
        Ok(gpu)
    }

    #[cfg(feature = "cuda")]
    fn open_real(ordinal: usize) -> Result<Self> {
        let driver = super::discovery::open(ordinal)?;
        Ok(Self {
            properties: driver.properties()?,
            portable: Portable::on(driver.candle_device()),
            device: driver,
        })
    }

    #[cfg(not(feature = "cuda"))]
    fn open_real(_ordinal: usize) -> Result<Self> {
        Err(Self::unsupported())
    }

    /// Returns the name of the first GPU that NVIDIA's own tool lists. It works where CUDA does
    /// not.
    pub fn listed_by_nvidia_smi() -> Option<String> {
        let output = Command::new("nvidia-smi")
            .args(["--query-gpu=name", "--format=csv,noheader"])
            .output()
            .ok()?;
        if !output.status.success() {
            return None;
        }
        let names = String::from_utf8_lossy(&output.stdout);
        let name = names.lines().next().filter(|name| !name.is_empty())?;
        Some(name.to_owned())
    }

    /// Checks that stock candle can run on this GPU.
    ///
    /// Its kernels are PTX for one compute capability, which an older driver or another kind of GPU
    /// may refuse.
    pub fn require_portable(&self) -> Result<()> {
        let Err(error) = self.portable.run_a_kernel() else {
            return Ok(());
        };
        if error.kind == ErrorKind::OutOfMemory {
            return Err(error);
        }
        let name = &self.properties.name;
        let problem = format!("the portable engine cannot load on {name}: {error}");
        let remedy = "use --engine fused or --device cpu, or build pipe with this GPU's \
                      CUDA_COMPUTE_CAP and a toolkit that is no newer than its driver";
        Err(Error::usage(problem).remedy(remedy))
    }

    /// Returns a GPU whose kernels run on the host. `library` is what `kernels/simulator/build`
    /// makes.
    pub fn simulated(library: &Path, total_bytes: usize, free_bytes: usize) -> Result<Self> {
        let properties = Properties {
            name: "simulated GPU".to_owned(),
            generation: (9, 0),
            driver: "none".to_owned(),
            total_bytes,
            free_bytes,
        };
        Ok(Self {
            properties,
            device: Arc::new(Simulator::load(library, free_bytes)?),
            portable: Portable::on_cpu(),
        })
    }

    /// Returns a GPU of `total_bytes` that computes nothing, and tells the `counter` of its work.
    pub fn counting(counter: Arc<Counter>, total_bytes: usize) -> Self {
        let properties = Properties {
            name: "counted GPU".to_owned(),
            generation: (9, 0),
            driver: "none".to_owned(),
            total_bytes,
            free_bytes: total_bytes,
        };
        Self {
            properties,
            device: counter,
            portable: Portable::on_cpu(),
        }
    }

    /// Returns the error for asking a build without CUDA for a GPU.
    pub fn unsupported() -> Error {
        Error::usage("this pipe was built for the CPU only").remedy(
            "with the CUDA toolkit installed, run \
             `cargo install --locked --features cuda --path .` in its source",
        )
    }
}

/// Reads one of the variables that describe the simulated GPU.
fn number(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}
