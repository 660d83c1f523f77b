//! The CPU or GPU that an estimate is for, and the time that work takes on it.

use pipe_machine::{Assumptions, KernelCost};
use pipe_messages::{Result, Silent, words};

use super::gpu_model::{GpuModel, update_seconds};
use super::timing::training_speed;
use super::workload::{Decoding, Update};
use crate::{Config, Optimiser, Precision, Runtime};

/// What one thread of an old CPU reaches. It serves to tell quickly that some work is short.
const SLOW_FLOPS_PER_THREAD: f64 = 15e9;

/// The CPU or GPU that an estimate is for.
pub enum Processor {
    /// This machine's device, which is timed.
    Timed(Runtime),
    /// A GPU that is known from its data sheet.
    Assumed {
        gpu: &'static GpuModel,
        precision: Precision,
    },
    /// A CPU that is taken to be slow.
    Untimed { threads: usize },
}

impl Processor {
    /// Chooses the processor that the `assumptions` describe.
    ///
    /// With no precision given, it is the one that a training would choose.
    pub fn new(assumptions: Assumptions, precision: Option<Precision>) -> Result<Self> {
        // Work in int8 runs on the CPU, whatever GPU there is.
        let needs_cpu = precision == Some(Precision::Int8);
        if let Some(name) = assumptions.gpu.filter(|_| !needs_cpu) {
            let gpu = GpuModel::named(name)?;
            let is_bf16 = gpu.has_bf16() && precision != Some(Precision::F32);
            let precision = if is_bf16 {
                Precision::Bf16
            } else {
                Precision::F32
            };
            return Ok(Self::Assumed { gpu, precision });
        }
        if !assumptions.may_time {
            let threads = assumptions.machine.threads;
            return Ok(Self::Untimed { threads });
        }
        let runtime = Runtime::new(assumptions.machine, precision, &Silent)?;
        Ok(Self::Timed(runtime))
    }

    /// Returns whether the processor is a GPU, real or assumed.
    pub fn is_gpu(&self) -> bool {
        self.gpu_bytes().is_some()
    }

    /// Names the processor, and says where its speed is known from.
    pub fn describe(&self) -> String {
        match self {
            Self::Timed(runtime) if runtime.is_gpu() => {
                format!("{}, as timed just now", runtime.name())
            }
            Self::Timed(runtime) => {
                let threads = words::count(runtime.threads, "thread");
                format!("{} with {threads}, as timed just now", runtime.name())
            }
            Self::Assumed { gpu, .. } => format!("an assumed {}, from its data sheet", gpu.name),
            Self::Untimed { .. } => "a slow CPU".to_owned(),
        }
    }

    /// Estimates the time of one update.
    pub fn update_seconds(&self, config: &Config, update: &Update) -> Result<f64> {
        let flops = update.flops(config);
        match self {
            Self::Assumed { .. } => Ok(update_seconds(&self.kernel_costs(config, update)?)),
            Self::Untimed { threads } => Ok(flops / (SLOW_FLOPS_PER_THREAD * *threads as f64)),
            Self::Timed(runtime) => {
                let speed = training_speed(runtime, config, update)?;
                let fixed_seconds = config.parameters() as f64 * speed.seconds_per_parameter;
                Ok(fixed_seconds + flops / speed.flops_per_second)
            }
        }
    }

    /// Counts one update's work by kernel. Only an assumed GPU has such a count.
    pub fn kernel_costs(&self, config: &Config, update: &Update) -> Result<Vec<KernelCost>> {
        match self {
            Self::Assumed { gpu, precision } => gpu.kernel_costs(config, update, *precision),
            Self::Timed(_) | Self::Untimed { .. } => Ok(Vec::new()),
        }
    }

    /// Estimates the time of a search from the speed of a training, since both spend their time in
    /// the same matmuls.
    pub fn decoding_seconds(&self, config: &Config, decoding: &Decoding) -> Result<f64> {
        let typical_update = Update {
            tokens: if self.is_gpu() { 25_000.0 } else { 2048.0 },
            sentence_length: 28.0,
            micro_batch_tokens: None,
            rounds_small_gradients: true,
            optimiser: Optimiser::Adam,
        };
        let update_seconds = self.update_seconds(config, &typical_update)?;
        let training_rate = typical_update.flops(config) / update_seconds;
        // A GPU waits for the host to rank the hypotheses at every step.
        let share_of_training_rate = if self.is_gpu() { 0.2 } else { 0.8 };
        Ok(decoding.flops(config) / (share_of_training_rate * training_rate))
    }

    /// Returns the size of the GPU's memory, or `None` for a CPU.
    pub(super) fn gpu_bytes(&self) -> Option<usize> {
        match self {
            Self::Timed(runtime) => runtime.gpu_bytes(),
            Self::Assumed { gpu, .. } => Some(gpu.memory_bytes()),
            Self::Untimed { .. } => None,
        }
    }

    /// Returns how many threads compute on the CPU.
    pub(super) fn threads(&self) -> usize {
        match self {
            Self::Timed(runtime) => runtime.threads,
            Self::Assumed { .. } => 1,
            Self::Untimed { threads } => *threads,
        }
    }

    /// Returns the precision of the matmuls.
    pub(super) fn precision(&self) -> Precision {
        match self {
            Self::Timed(runtime) => runtime.precision,
            Self::Assumed { precision, .. } => *precision,
            Self::Untimed { .. } => Precision::F32,
        }
    }
}
