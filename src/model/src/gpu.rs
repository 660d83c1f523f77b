//! Whether to compute on a GPU, whether to trust its kernels, and how much fits on it.

use std::collections::BTreeMap;
use std::sync::{Mutex, Once, PoisonError};

use pipe_machine::Device;
use pipe_messages::{Error, ErrorKind, Progress, Result};
use pipe_ops::{Cuda, Extent, Gpu, Precision, check};

use crate::Config;

/// Opens the GPU that `device` names, and returns it with its index.
///
/// `auto` falls back on the CPU only if there is no GPU. One that cannot be opened is an error, since the CPU may
/// need a month for the same work.
pub fn open(device: Device) -> Result<Option<(usize, Gpu)>> {
    let ordinal = match device {
        Device::Cuda(ordinal) => ordinal,
        Device::Auto if Gpu::is_supported() && Gpu::count()? > 0 => 0,
        Device::Auto | Device::Cpu => return Ok(None),
    };
    Ok(Some((ordinal, Gpu::open(ordinal)?)))
}

/// In a CPU build on a machine with a GPU, returns that GPU's name and how to put it to use.
pub fn unused_gpu() -> Option<String> {
    if Gpu::is_supported() {
        return None;
    }
    let name = Gpu::listed_by_nvidia_smi()?;
    let error = Gpu::unsupported();
    Some(format!(
        "{name}, but {error}; {}",
        error.remedy.as_deref().unwrap_or("")
    ))
}

/// Once in a process.
pub fn mention_unused_gpu(progress: &dyn Progress) {
    static MENTIONED: Once = Once::new();
    MENTIONED.call_once(|| {
        if let Some(gpu) = unused_gpu() {
            progress.warn(&format!("this machine has an {gpu}"));
        }
    });
}

/// The outcome of checking the kernels: what is wrong with them, if anything, or why they could not be checked.
type KernelCheck = Result<Option<String>>;

/// Returns whether our kernels pass the short check, and warns of those that fail it.
///
/// The check runs once in a process for each GPU and precision.
pub fn kernels_work(
    (ordinal, gpu): &(usize, Gpu),
    precision: Precision,
    progress: &dyn Progress,
) -> Result<bool> {
    static PROBLEMS: Mutex<BTreeMap<(usize, u8), KernelCheck>> = Mutex::new(BTreeMap::new());
    let mut problems = PROBLEMS.lock().unwrap_or_else(PoisonError::into_inner);
    let key = (*ordinal, precision as u8);
    let problem = problems
        .get(&key)
        .cloned()
        .unwrap_or_else(|| kernel_problem(gpu, precision));
    // A lack of memory may pass. A crash stays, and only the first check can name its kernel.
    if !problem
        .as_ref()
        .is_err_and(|error| error.kind == ErrorKind::OutOfMemory)
    {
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

/// Says which kernels give wrong results. It is an error if the portable engine cannot take over from them.
fn kernel_problem(gpu: &Gpu, precision: Precision) -> Result<Option<String>> {
    let verdicts = check(
        &Cuda::new(gpu, precision)?.step_by_step(),
        precision,
        Extent::Short,
    )?;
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
    let portable_failure = match gpu.require_portable() {
        Ok(()) => check(&gpu.portable, Precision::F32, Extent::Short)?
            .into_iter()
            .find_map(|verdict| verdict.failure),
        Err(error) => Some(error.message),
    };
    match portable_failure {
        None => Ok(Some(problem)),
        Some(failure) => Err(Error::failure(format!(
            "{problem}, and nothing can take over: {failure}"
        ))
        .remedy("use --device cpu; `pipe doctor` says which engines work on the GPU")),
    }
}

/// Returns how many activations a training keeps for each token of a side until its backward pass.
pub fn saved_activations(config: &Config) -> usize {
    let heads = config.attention_heads();
    let width = config.d_model;
    // A sub-layer keeps its input and its normalised output, and what its branch computed.
    let attention = 2 * (width + heads.key_width() + heads.value_width());
    let layers =
        config.layers.max(config.depths()[1]) * (3 * attention + 2 * (2 * width + config.d_ff));
    layers + 2 * config.d_ff
}

/// Returns the tokens a side whose activations fit beside the model.
///
/// It follows the GPU's whole memory, not what is free, since it decides the rounding.
pub fn fitting_tokens(
    config: &Config,
    total_bytes: usize,
    value_bytes: usize,
    keeps_logits: bool,
) -> usize {
    let logits = if keeps_logits {
        8 * config.vocab_size
    } else {
        0
    };
    // Weights, gradients, two moments and a rounded copy. A third of the memory is left for logits and spare buffers.
    let room = (total_bytes / 3 * 2).saturating_sub(18 * config.parameters());
    (room / (value_bytes * (saved_activations(config) + logits))).max(64)
}
