//! Opens a GPU, and decides whether our kernels can be trusted on it.

use std::collections::BTreeMap;
use std::sync::{Mutex, Once, PoisonError};

use pipe_machine::Device;
use pipe_messages::{Error, ErrorKind, Progress, Result};
use pipe_ops::{Cuda, Extent, Gpu, Precision, check};

/// Opens the GPU that `device` names, and returns it with its index.
///
/// `auto` falls back on the CPU only if there is no GPU. One that cannot be opened is an error,
/// since the CPU may need a month for the same work.
pub fn open(device: Device) -> Result<Option<(usize, Gpu)>> {
    let index = match device {
        Device::Cuda(index) => index,
        Device::Auto if Gpu::is_supported() && Gpu::count()? > 0 => 0,
        Device::Auto | Device::Cpu => return Ok(None),
    };
    Ok(Some((index, Gpu::open(index)?)))
}

/// In a CPU build on a machine with a GPU, returns that GPU's name and how to put it to use.
pub fn unused_gpu() -> Option<String> {
    if Gpu::is_supported() {
        return None;
    }
    let name = Gpu::listed_by_nvidia_smi()?;
    let error = Gpu::unsupported();
    let remedy = error.remedy.as_deref().unwrap_or("");
    Some(format!("{name}, but {error}; {remedy}"))
}

/// Warns of a GPU that this build cannot use, at most once in a process.
pub fn mention_unused_gpu(progress: &dyn Progress) {
    static MENTIONED: Once = Once::new();
    MENTIONED.call_once(|| {
        if let Some(gpu) = unused_gpu() {
            progress.warn(&format!("this machine has an {gpu}"));
        }
    });
}

/// The outcome of checking the kernels: what is wrong with them, if anything, or why they could not
/// be checked.
type KernelCheck = Result<Option<String>>;

/// Returns whether our kernels pass the short check, and warns of those that fail it.
///
/// The check runs once in a process for each GPU and precision.
pub fn kernels_work(
    index: usize,
    gpu: &Gpu,
    precision: Precision,
    progress: &dyn Progress,
) -> Result<bool> {
    static PROBLEMS: Mutex<BTreeMap<(usize, u8), KernelCheck>> = Mutex::new(BTreeMap::new());
    let mut problems = PROBLEMS.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (index, precision as u8);
    let problem = match problems.get(&key) {
        Some(known) => known.clone(),
        None => kernel_problem(gpu, precision),
    };
    // A lack of memory may pass. A crash stays, and only the first check can name its kernel.
    let is_out_of_memory = matches!(&problem, Err(error) if error.kind == ErrorKind::OutOfMemory);
    if !is_out_of_memory {
        problems.insert(key, problem.clone());
    }
    let Some(problem) = problem? else {
        return Ok(true);
    };
    progress.warn(&format!(
        "{problem}, so the portable engine runs on it, many times slower; `pipe doctor` says more"
    ));
    Ok(false)
}

/// Says which kernels give wrong results. It is an error if the portable engine cannot take over
/// from them.
fn kernel_problem(gpu: &Gpu, precision: Precision) -> KernelCheck {
    let backend = Cuda::new(gpu, precision)?.step_by_step();
    let verdicts = check(&backend, precision, Extent::Short)?;
    drop(backend);
    let failed: Vec<_> = verdicts
        .iter()
        .filter(|verdict| verdict.failure.is_some())
        .map(|verdict| verdict.kernel)
        .collect();
    if failed.is_empty() {
        return Ok(None);
    }
    let problem = format!(
        "{} gave wrong results in {}",
        gpu.properties.name,
        failed.join(", ")
    );
    // After a crash, as opposed to a wrong value, CUDA refuses all further work of the process.
    if let Some(failure) = portable_failure(gpu)? {
        let problem = format!("{problem}, and nothing can take over: {failure}");
        return Err(Error::failure(problem)
            .remedy("use --device cpu; `pipe doctor` says which engines work on the GPU"));
    }
    Ok(Some(problem))
}

/// Says why the portable engine does not work on the GPU. Returns `None` if it does.
fn portable_failure(gpu: &Gpu) -> Result<Option<String>> {
    if let Err(error) = gpu.require_portable() {
        return Ok(Some(error.message));
    }
    let verdicts = check(&gpu.portable, Precision::F32, Extent::Short)?;
    Ok(verdicts.into_iter().find_map(|verdict| verdict.failure))
}
