//! Estimates the time and memory of training and decoding, on this machine or on a GPU that is not here.

mod gpu_model;
mod timing;

use pipe_machine::{Assumptions, Machine};
use pipe_messages::{Result, Silent};

use crate::gpu::{fitting_tokens, saved_activations};
use crate::trainer::accumulators;
use crate::{Config, Precision, Runtime};
pub use gpu_model::GpuModel;

/// What one thread of an old CPU reaches. It serves to tell quickly that some work is short.
const SLOW_FLOPS_PER_THREAD: f64 = 15e9;

/// The host's memory that the CUDA libraries take.
const CUDA_HOST_BYTES: f64 = 1e9;

/// The size of a training's update.
#[derive(Clone, Copy)]
pub struct Update {
    /// The real tokens of each side.
    pub tokens: f64,
    /// The mean length of a sentence, with EOS.
    pub sentence_length: f64,
    /// The setting of this name, if it is set.
    pub micro_batch_tokens: Option<usize>,
}

impl Update {
    pub fn flops(&self, config: &Config) -> f64 {
        config.training_flops(self.sentence_length, self.sentence_length) * self.tokens
            / self.sentence_length
    }
}

/// The size of a search.
#[derive(Clone, Copy)]
pub struct Decoding {
    pub sentences: f64,
    /// The mean length of a sentence, with EOS.
    pub sentence_length: f64,
    pub beam: usize,
}

impl Decoding {
    /// Assumes a trained model, whose search ends soon after the source's length.
    pub fn flops(&self, config: &Config) -> f64 {
        let steps = 1.2 * self.sentence_length + 2.0;
        // A forward pass has a third of a training's FLOPs.
        let encoder = config.training_flops(self.sentence_length, 0.0) / 3.0;
        let hypothesis = config.training_flops(self.sentence_length, steps) / 3.0 - encoder;
        self.sentences * (encoder + self.beam as f64 * hypothesis)
    }
}

/// The peak memory of some work.
pub struct Memory {
    pub host_bytes: f64,
    pub gpu_bytes: Option<f64>,
}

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
    /// With no precision given, it is the one that a training would choose.
    pub fn new(assumptions: Assumptions, precision: Option<Precision>) -> Result<Self> {
        let machine: &Machine = assumptions.machine;
        if let Some(name) = assumptions
            .gpu
            .filter(|_| precision != Some(Precision::Int8))
        {
            let gpu = GpuModel::named(name)?;
            let is_bf16 = gpu.has_bf16() && precision != Some(Precision::F32);
            return Ok(Self::Assumed {
                gpu,
                precision: if is_bf16 {
                    Precision::Bf16
                } else {
                    Precision::F32
                },
            });
        }
        if !assumptions.may_time {
            return Ok(Self::Untimed {
                threads: machine.threads,
            });
        }
        Runtime::new(machine, precision, &Silent).map(Self::Timed)
    }

    pub fn is_gpu(&self) -> bool {
        self.gpu_bytes().is_some()
    }

    /// Says what computes, and where its speed is known from.
    pub fn describe(&self) -> String {
        match self {
            Self::Timed(runtime) if runtime.is_gpu() => {
                format!("{}, as timed just now", runtime.name())
            }
            Self::Timed(runtime) => {
                let threads = pipe_messages::words::count(runtime.threads, "thread");
                format!("{} with {threads}, as timed just now", runtime.name())
            }
            Self::Assumed { gpu, .. } => format!("an assumed {}, from its data sheet", gpu.name),
            Self::Untimed { .. } => "a slow CPU".to_owned(),
        }
    }

    pub fn update_seconds(&self, config: &Config, update: &Update) -> Result<f64> {
        Ok(match self {
            Self::Timed(runtime) => {
                update.flops(config) / timing::training_rate(runtime, config, update)?
            }
            Self::Assumed { gpu, precision } => gpu.update_seconds(config, update, *precision),
            Self::Untimed { threads } => {
                update.flops(config) / (SLOW_FLOPS_PER_THREAD * *threads as f64)
            }
        })
    }

    /// Scales the speed of a training, since both spend their time in the same matmuls.
    pub fn decoding_seconds(&self, config: &Config, decoding: &Decoding) -> Result<f64> {
        let tokens = if self.is_gpu() { 25_000.0 } else { 2048.0 };
        let update = Update {
            tokens,
            sentence_length: 28.0,
            micro_batch_tokens: None,
        };
        let training_rate = update.flops(config) / self.update_seconds(config, &update)?;
        // A GPU waits for the host to rank the hypotheses at every step.
        let share = if self.is_gpu() { 0.2 } else { 0.8 };
        Ok(decoding.flops(config) / (share * training_rate))
    }

    pub fn training_memory(&self, config: &Config, update: &Update) -> Memory {
        let parameters = config.parameters() as f64;
        let vocabulary = config.vocab_size as f64;
        let value_bytes = self.value_bytes();
        let activations = saved_activations(config) as f64;
        if let Some(total_bytes) = self.gpu_bytes() {
            let fitting = fitting_tokens(config, total_bytes, value_bytes as usize, false);
            let tokens = update
                .tokens
                .min(update.micro_batch_tokens.unwrap_or(fitting) as f64);
            let logits = tokens.min(4096.0) * vocabulary * (4.0 + value_bytes);
            // Spare buffers add about a quarter to the activations.
            let gpu_bytes = 18.0 * parameters + 1.25 * tokens * activations * value_bytes + logits;
            // The host holds a copy of the weights and of both moments while it saves them.
            return Memory {
                host_bytes: CUDA_HOST_BYTES + 12.0 * parameters,
                gpu_bytes: Some(gpu_bytes),
            };
        }
        let tokens = update.tokens.min(
            update
                .micro_batch_tokens
                .unwrap_or_else(Runtime::cpu_micro_batch_tokens) as f64,
        );
        let gradients = accumulators(
            config.parameters(),
            (update.tokens / tokens).ceil() as usize,
        );
        let side_by_side = gradients.min(self.threads()) as f64;
        // The weights, two moments and the gradients are f32, and matmuls read a packed copy of the weights.
        let model = parameters * (12.0 + 4.0 * gradients as f64 + value_bytes);
        // Activations are f32 in any precision. Logits are made 384 rows at a time, and each chunk is packed once.
        let logits =
            vocabulary * (384.0 * (4.0 + value_bytes) + config.d_model as f64 * value_bytes);
        let micro_batch = 1.25 * tokens * activations * 4.0 + logits;
        Memory {
            host_bytes: model + side_by_side * micro_batch,
            gpu_bytes: None,
        }
    }

    pub fn decoding_memory(&self, config: &Config, decoding: &Decoding) -> Memory {
        let weights = config.parameters() as f64 * (4.0 + self.value_bytes());
        // The cache of keys and values doubles as it grows, and a batch of long sentences lasts about 100 steps.
        let cache = 2.0 * 100.0 * (config.depths()[1] * 2 * config.d_model) as f64 * 4.0;
        let hypotheses = (decoding.sentences * decoding.beam as f64)
            .min((config.d_model / 2).clamp(64, 256) as f64);
        let batch = hypotheses * (cache + 4.0 * config.vocab_size as f64);
        if self.is_gpu() {
            let host_bytes = CUDA_HOST_BYTES + 4.0 * config.parameters() as f64;
            return Memory {
                host_bytes,
                gpu_bytes: Some(weights + 8.0 * batch),
            };
        }
        Memory {
            host_bytes: weights + self.threads() as f64 * batch,
            gpu_bytes: None,
        }
    }

    fn gpu_bytes(&self) -> Option<usize> {
        match self {
            Self::Timed(runtime) => runtime.gpu_bytes(),
            Self::Assumed { gpu, .. } => Some(gpu.memory_bytes()),
            Self::Untimed { .. } => None,
        }
    }

    fn threads(&self) -> usize {
        match self {
            Self::Timed(runtime) => runtime.threads,
            Self::Assumed { .. } => 1,
            Self::Untimed { threads } => *threads,
        }
    }

    /// Returns the size of a value that a matmul reads.
    fn value_bytes(&self) -> f64 {
        let precision = match self {
            Self::Timed(runtime) => runtime.precision,
            Self::Assumed { precision, .. } => *precision,
            Self::Untimed { .. } => Precision::F32,
        };
        match precision {
            Precision::F32 => 4.0,
            Precision::Bf16 => 2.0,
            Precision::Int8 => 1.0,
        }
    }
}
