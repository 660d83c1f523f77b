//! Estimates the peak memory of a training and of a search.

use pipe_machine::Engine;
use pipe_ops::Cpu;

use super::processor::Processor;
use super::workload::{Decoding, Update};
use crate::inference_batches::{MAX_TOKENS, cached_values_per_token, hypotheses_per_batch};
use crate::memory::{GPU_BYTES_PER_PARAMETER, fitting_tokens, saved_activations};
use crate::trainer::accumulator_count;
use crate::{Config, Runtime};

/// The host's memory that the CUDA libraries take.
const CUDA_HOST_BYTES: f64 = 1e9;
const F32_BYTES: f64 = 4.0;
/// Spare buffers add about a quarter to the activations.
const WITH_SPARE_BUFFERS: f64 = 1.25;

/// A GPU makes the logits of as many tokens at a time as take this much for each word.
const GPU_LOGIT_BYTES_PER_WORD: f64 = 16_384.0;
/// The last chunk of each batch has another size, so a thread ends up with about this many buffers.
const LOGIT_BUFFERS: f64 = 3.0;

/// The peak memory of some work.
pub struct Memory {
    /// The peak in the host's memory.
    pub host_bytes: f64,
    /// The peak in the GPU's memory, if a GPU computes.
    pub gpu_bytes: Option<f64>,
}

impl Processor {
    /// Estimates the peak memory of a training that changes `trained` of the model's parameters.
    pub fn training_memory(&self, config: &Config, trained: usize, update: &Update) -> Memory {
        match self.gpu_bytes() {
            Some(total_bytes) => {
                self.gpu_training_memory(config, trained as f64, update, total_bytes)
            }
            None => self.cpu_training_memory(config, trained as f64, update),
        }
    }

    fn gpu_training_memory(
        &self,
        config: &Config,
        trained: f64,
        update: &Update,
        total_bytes: usize,
    ) -> Memory {
        let value_bytes = self.precision().value_bytes();
        let fitting = fitting_tokens(config, total_bytes, value_bytes, Engine::Fused);
        let micro_batch_tokens = update.micro_batch_tokens.unwrap_or(fitting);
        let tokens = update.tokens.min(micro_batch_tokens as f64);

        let value_bytes = value_bytes as f64;
        let parameters = config.parameters() as f64;
        let absent_moments = 2.0 * F32_BYTES * (parameters - trained);
        let model = GPU_BYTES_PER_PARAMETER as f64 * parameters - absent_moments;
        let activations =
            WITH_SPARE_BUFFERS * tokens * saved_activations(config) as f64 * value_bytes;
        let logit_rows = tokens.min(GPU_LOGIT_BYTES_PER_WORD / value_bytes);
        let logits = logit_rows * config.vocab_size as f64 * value_bytes;
        // The host holds a copy of the weights and of both moments while it saves them.
        let saved_state = F32_BYTES * (parameters + 2.0 * trained);
        Memory {
            host_bytes: CUDA_HOST_BYTES + saved_state,
            gpu_bytes: Some(model + activations + logits),
        }
    }

    fn cpu_training_memory(&self, config: &Config, trained: f64, update: &Update) -> Memory {
        let value_bytes = self.precision().value_bytes() as f64;
        let micro_batch_tokens = update
            .micro_batch_tokens
            .unwrap_or_else(Runtime::cpu_micro_batch_tokens);
        let tokens = update.tokens.min(micro_batch_tokens as f64);
        let micro_batches = (update.tokens / tokens).ceil() as usize;
        let accumulators = accumulator_count(config.parameters(), micro_batches);

        // The weights are f32, and matmuls read a packed copy of them. Only trained parameters have
        // two moments and use the accumulators.
        let weights = config.parameters() as f64 * (F32_BYTES + value_bytes);
        let model = weights + trained * F32_BYTES * (2 + accumulators) as f64;
        // Activations are f32 in any precision.
        let activations =
            WITH_SPARE_BUFFERS * tokens * saved_activations(config) as f64 * F32_BYTES;
        let logit_rows = Cpu::logit_rows(config.vocab_size) as f64;
        let mut bytes_per_word = logit_rows * F32_BYTES;
        if !update.rounds_small_gradients {
            // The backward pass then packs each chunk of logits, and the whole table.
            bytes_per_word += (logit_rows + config.d_model as f64) * value_bytes;
        }
        let logits = config.vocab_size as f64 * bytes_per_word;
        let concurrent_micro_batches = accumulators.min(self.threads()) as f64;
        Memory {
            host_bytes: model + concurrent_micro_batches * (activations + logits),
            gpu_bytes: None,
        }
    }

    /// Estimates the host's memory that validating on `dev_tokens` adds to a training. On the CPU
    /// each thread takes batches of its own, and keeps their buffers.
    pub fn validation_memory(&self, config: &Config, dev_tokens: f64) -> f64 {
        if self.is_gpu() {
            return 0.0;
        }
        let batch_tokens = dev_tokens.min(MAX_TOKENS as f64);
        let [encoder_layers, decoder_layers] = config.depths();
        let per_layer = saved_activations(config) / encoder_layers.max(decoder_layers);
        let activations = batch_tokens * per_layer as f64;
        let chunk_rows = Cpu::logit_rows(config.vocab_size) as f64;
        let logit_rows = LOGIT_BUFFERS * batch_tokens.min(chunk_rows);
        let logits = logit_rows * config.vocab_size as f64;
        let batches = (dev_tokens / MAX_TOKENS as f64).ceil();
        batches.min(self.threads() as f64) * (activations + logits) * F32_BYTES
    }

    /// Estimates the peak memory of a search.
    pub fn decoding_memory(&self, config: &Config, decoding: &Decoding) -> Memory {
        let parameters = config.parameters() as f64;
        let weights = parameters * (F32_BYTES + self.precision().value_bytes() as f64);

        let cached_per_step = cached_values_per_token(config) as f64;
        // The cache of keys and values doubles as it grows, and a batch of long sentences lasts
        // about 100 steps.
        let cache = 2.0 * 100.0 * cached_per_step * F32_BYTES;
        let logits = F32_BYTES * config.vocab_size as f64;
        let hypotheses_per_batch = hypotheses_per_batch(config) as f64;
        let hypotheses = (decoding.sentences * decoding.beam as f64).min(hypotheses_per_batch);
        let batch = hypotheses * (cache + logits);

        if self.is_gpu() {
            // A GPU takes batches eight times as large as a core does.
            return Memory {
                host_bytes: CUDA_HOST_BYTES + F32_BYTES * parameters,
                gpu_bytes: Some(weights + 8.0 * batch),
            };
        }
        Memory {
            host_bytes: weights + self.threads() as f64 * batch,
            gpu_bytes: None,
        }
    }
}
