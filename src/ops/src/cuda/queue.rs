//! A real GPU's stream of work, and what its errors mean.

use std::sync::{Arc, OnceLock};

use candle_core::cuda::cudarc::driver::sys::CUresult;
use candle_core::cuda::cudarc::driver::{CudaStream, DriverError};
use pipe_messages::{Error, Result};

/// The CUDA stream that orders all of a GPU's work.
pub struct Queue {
    pub stream: Arc<CudaStream>,
    /// Once this is set, the GPU's results cannot be trusted, even where the driver reports no
    /// error.
    pub failure: OnceLock<Error>,
}

impl Queue {
    /// Waits for all queued work. `blame` turns the driver's error into ours.
    pub fn wait(&self, blame: impl Fn(DriverError) -> Error) -> Result<()> {
        let waited = self.stream.synchronize();
        match self.failure.get() {
            Some(failure) => Err(failure.clone()),
            None => waited.map_err(blame),
        }
    }
}

/// Returns the error's name and the driver's words for it.
pub fn describe(cause: DriverError) -> String {
    match cause.error_string() {
        Ok(words) => format!("{} ({:?})", words.to_string_lossy(), cause.0),
        Err(_) => format!("{:?}", cause.0),
    }
}

/// Explains an error that a call for `work` returned, which may be that of any kernel that was
/// queued before it.
pub fn noticed_in(work: &str) -> impl Fn(DriverError) -> Error {
    move |cause| {
        // With this variable, CUDA runs each kernel before its launch returns.
        let launches_block =
            std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|value| value == "1");
        if launches_block || !is_crash(cause) {
            return caused_by(work)(cause);
        }
        let problem = format!("an earlier kernel crashed on the GPU: {}", describe(cause));
        let remedy = "the same command goes on from the last save; to find the kernel, run it \
                      with CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer";
        Error::failure(problem).remedy(remedy)
    }
}

/// Explains an error that `work` itself caused.
pub fn caused_by(work: &str) -> impl Fn(DriverError) -> Error {
    move |cause| match cause.0 {
        CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::out_of_memory("the GPU is out of memory"),
        _ => Error::failure(format!("CUDA failed in {work}: {}", describe(cause)))
            .remedy("`pipe doctor` checks the GPU, and says which engines work on it"),
    }
}

/// Whether a running kernel raises this error. Every later call of the process then returns it too.
fn is_crash(cause: DriverError) -> bool {
    matches!(
        cause.0,
        CUresult::CUDA_ERROR_ILLEGAL_ADDRESS
            | CUresult::CUDA_ERROR_LAUNCH_TIMEOUT
            | CUresult::CUDA_ERROR_ASSERT
            | CUresult::CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUresult::CUDA_ERROR_MISALIGNED_ADDRESS
            | CUresult::CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUresult::CUDA_ERROR_INVALID_PC
            | CUresult::CUDA_ERROR_LAUNCH_FAILED
    )
}
