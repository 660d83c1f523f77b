//! Asks NVIDIA's driver for its GPUs, and explains why one cannot be opened.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex, PoisonError};

use candle_core::cuda::cudarc::driver::sys::{CUDA_VERSION, CUresult};
use candle_core::cuda::cudarc::driver::{CudaContext, DriverError};
use pipe_messages::{Error, Result};

use super::driver::{Driver, driver_version, version_name};
use super::queue::describe;

/// Returns how many GPUs the process may use. `machine_has_one` looks for a GPU without CUDA's
/// help.
pub fn count(machine_has_one: impl Fn() -> bool) -> Result<usize> {
    let cause = match CudaContext::device_count() {
        Ok(count) => return Ok(count as usize),
        Err(cause) => cause,
    };
    // A scheduler or the user hides GPUs on purpose with this variable.
    let are_hidden = std::env::var_os("CUDA_VISIBLE_DEVICES").is_some();
    match cause.0 {
        CUresult::CUDA_ERROR_NO_DEVICE if are_hidden => Ok(0),
        CUresult::CUDA_ERROR_NO_DEVICE | CUresult::CUDA_ERROR_STUB_LIBRARY
            if !machine_has_one() =>
        {
            Ok(0)
        }
        _ => Err(cannot_open(
            "CUDA does not start",
            describe(cause),
            remedy_for(cause),
        )),
    }
}

/// Opens a GPU once, and keeps it until the process ends.
///
/// Closing it would gain nothing, and after a kernel's crash cudarc panics when it fails to destroy
/// its handles.
pub fn open(ordinal: usize) -> Result<Arc<Driver>> {
    static OPENED: Mutex<BTreeMap<usize, Arc<Driver>>> = Mutex::new(BTreeMap::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(driver) = opened.get(&ordinal) {
        return Ok(Arc::clone(driver));
    }
    let problem = format!("cannot open GPU {ordinal}");
    let refused = |cause| cannot_open(&problem, describe(cause), remedy_for(cause));

    let version = driver_version().map_err(refused)?;
    // Within a major version, CUDA runs on older drivers too.
    if version / 1000 < CUDA_VERSION / 1000 {
        let built_with = version_name(CUDA_VERSION);
        let cause = format!(
            "pipe was built with {built_with}, and the driver runs up to {}",
            version_name(version)
        );
        let remedy = "update the driver (525 for CUDA 12, 580 for CUDA 13), \
                      or build pipe with an older toolkit";
        return Err(cannot_open(&problem, cause, remedy));
    }
    // candle retains this same context, but would hide the driver's error code.
    let _context = CudaContext::new(ordinal).map_err(refused)?;
    // candle's default stream is another one in each thread, and buffers are reused in the order of
    // one queue.
    let device = candle_core::CudaDevice::new_with_stream(ordinal);
    let remedy =
        "check with `nvidia-smi` that it has free memory, and that cuBLAS suits the driver";
    let device = device.map_err(|cause| cannot_open(&problem, cause, remedy))?;
    let driver = Arc::new(Driver::new(device)?);
    opened.insert(ordinal, Arc::clone(&driver));
    Ok(driver)
}

fn cannot_open(problem: &str, cause: impl Display, remedy: &str) -> Error {
    Error::failure(format!("{problem}: {cause}"))
        .remedy(format!("{remedy}; --device cpu computes without the GPU"))
}

fn remedy_for(cause: DriverError) -> &'static str {
    match cause.0 {
        CUresult::CUDA_ERROR_NO_DEVICE => {
            "`nvidia-smi` lists a GPU, so check that this process may open /dev/nvidia*"
        }
        CUresult::CUDA_ERROR_STUB_LIBRARY => {
            "take the toolkit's `stubs` folder out of LD_LIBRARY_PATH"
        }
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "the driver's library and kernel module differ, so reboot"
        }
        CUresult::CUDA_ERROR_SYSTEM_NOT_READY => "start NVIDIA's fabric manager",
        CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_DEVICE_UNAVAILABLE => {
            "stop the other programs that `nvidia-smi` lists, \
             or choose another GPU with --device cuda:N"
        }
        _ => "see whether `nvidia-smi` works, and update or reload the driver",
    }
}
