//! Whether to compute on a card, whether to trust its kernels, and how much fits on it.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Mutex, Once, PoisonError};

use pipe_contract::{Device, Error, Progress, Result};
use pipe_ops::{Card, Cuda, Extent, Precision, check};

use crate::Config;

/// With its number.
pub fn open(device: Device, progress: &dyn Progress) -> Result<Option<(usize, Card)>> {
    match device {
        Device::Cuda(ordinal) => Ok(Some((ordinal, Card::open(ordinal)?))),
        Device::Auto if Card::is_supported() => {
            let card = Card::open(0).inspect_err(|error| progress.warn(&format!("{error}; computing on the CPU")));
            Ok(card.ok().map(|card| (0, card)))
        }
        Device::Auto | Device::Cpu => Ok(None),
    }
}

/// In a program that cannot ask the driver: the first card that NVIDIA's own tool lists, and how to put it to use.
pub fn unused_card() -> Option<String> {
    if Card::is_supported() {
        return None;
    }
    let output = Command::new("nvidia-smi").args(["--query-gpu=name", "--format=csv,noheader"]).output().ok()?;
    let names = String::from_utf8_lossy(&output.stdout);
    let name = names.lines().next().filter(|name| output.status.success() && !name.is_empty())?;
    let error = Card::unsupported();
    Some(format!("{name}, but {error}; {}", error.remedy.as_deref().unwrap_or("")))
}

/// Once in a process.
pub fn mention_unused_card(progress: &dyn Progress) {
    static MENTIONED: Once = Once::new();
    MENTIONED.call_once(|| {
        if let Some(card) = unused_card() {
            progress.warn(&format!("this machine has an {card}"));
        }
    });
}

/// Runs the short check, once in a process for each card and precision, and warns of kernels that fail it.
pub fn kernels_work((ordinal, card): &(usize, Card), precision: Precision, progress: &dyn Progress) -> Result<bool> {
    static CHECKED: Mutex<BTreeMap<(usize, u8), bool>> = Mutex::new(BTreeMap::new());
    let (mut checked, key) = (CHECKED.lock().unwrap_or_else(PoisonError::into_inner), (*ordinal, precision as u8));
    if let Some(work) = checked.get(&key) {
        return Ok(*work);
    }
    let verdicts = check(&Cuda::new(card, precision)?.step_by_step(), precision, Extent::Short)?;
    let failed: Vec<_> =
        verdicts.iter().filter(|verdict| verdict.failure.is_some()).map(|verdict| verdict.kernel).collect();
    if !failed.is_empty() {
        let problem = format!("{} gave wrong results in {}", card.properties.name, failed.join(", "));
        // After a crash, as opposed to a wrong value, CUDA refuses all further work of the process.
        let portable = check(&card.portable, Precision::F32, Extent::Short)?;
        if let Some(failure) = portable.into_iter().find_map(|verdict| verdict.failure) {
            return Err(Error::failure(format!("{problem}, and then the portable engine failed too: {failure}"))
                .remedy("run again with --engine portable or --device cpu; `pipe doctor` says more"));
        }
        progress
            .warn(&format!("{problem}, so the portable engine runs on it, many times slower; `pipe doctor` says more"));
    }
    Ok(*checked.entry(key).or_insert(failed.is_empty()))
}

/// The tokens a side whose activations fit beside the model. It follows the card's whole memory, not what is free,
/// since it decides the rounding.
pub fn fitting_tokens(config: &Config, total_bytes: usize, value_bytes: usize, keeps_logits: bool) -> usize {
    let (heads, width) = (config.attention_heads(), config.d_model);
    // A sub-layer keeps its input and its normalised output, and what its branch computed.
    let attention = 2 * (width + heads.key_width() + heads.value_width());
    let layers = config.layers.max(config.depths()[1]) * (3 * attention + 2 * (2 * width + config.d_ff));
    let logits = if keeps_logits { 8 * config.vocab_size } else { 0 };
    // Weights, gradients, two moments and a rounded copy. A third of the memory is left for logits and spare buffers.
    let room = (total_bytes / 3 * 2).saturating_sub(18 * config.parameters());
    (room / (value_bytes * (layers + logits + 2 * config.d_ff))).max(64)
}
