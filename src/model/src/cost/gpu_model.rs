//! The time of an update on a GPU that is not here, from its data sheet and a count of the update's
//! work.

use pipe_messages::{Error, Result, words};

use super::workload::Update;
use crate::{Config, Precision};

// Both shares are assumptions about untuned kernels. Neither has been measured on a GPU.
const SHARE_OF_PEAK_FLOPS: f64 = 0.56;
const SHARE_OF_PEAK_BANDWIDTH: f64 = 0.46;

/// The host's time to queue one sub-layer's kernels, forward and backward. It bounds the speed of
/// small updates.
const HOST_SECONDS_PER_SUBLAYER: f64 = 200e-6;

/// The figures that NVIDIA publishes for a GPU, without sparsity.
pub struct GpuModel {
    /// The name by which `--assume-gpu` chooses it.
    pub name: &'static str,
    /// The tensor cores' rate with f32 sums. It is unset if they lack bf16.
    bf16_teraflops: Option<f64>,
    f32_teraflops: f64,
    gigabytes_per_second: f64,
    gibibytes: usize,
}

const fn model(
    name: &'static str,
    bf16_teraflops: Option<f64>,
    f32_teraflops: f64,
    gigabytes_per_second: f64,
    gibibytes: usize,
) -> GpuModel {
    GpuModel {
        name,
        bf16_teraflops,
        f32_teraflops,
        gigabytes_per_second,
        gibibytes,
    }
}

/// The GPUs whose figures are known. The H100, H200 and A100 are the SXM modules.
const MODELS: [GpuModel; 9] = [
    model("h100", Some(989.0), 67.0, 3350.0, 80),
    model("h200", Some(989.0), 67.0, 4800.0, 141),
    model("a100", Some(312.0), 19.5, 2039.0, 80),
    model("l40s", Some(362.0), 91.6, 864.0, 48),
    model("a10", Some(125.0), 31.2, 600.0, 24),
    model("l4", Some(121.0), 30.3, 300.0, 24),
    model("rtx4090", Some(165.0), 82.6, 1008.0, 24),
    model("rtx3090", Some(71.0), 35.6, 936.0, 24),
    model("t4", None, 8.1, 320.0, 16),
];

impl GpuModel {
    /// Finds a GPU by a name such as `h100` or `RTX 4090`.
    pub fn named(name: &str) -> Result<&'static Self> {
        let plain = name.to_lowercase().replace([' ', '-', '_'], "");
        if let Some(model) = MODELS.iter().find(|model| model.name == plain) {
            return Ok(model);
        }
        let known: Vec<_> = MODELS.iter().map(|model| model.name).collect();
        let name = words::printable(name);
        let problem = format!("no figures are known for a GPU named `{name}`");
        Err(Error::usage(problem).remedy(format!("choose from {}", known.join(", "))))
    }

    pub(super) fn has_bf16(&self) -> bool {
        self.bf16_teraflops.is_some()
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.gibibytes << 30
    }

    /// Estimates the time of one update.
    ///
    /// Matmuls are bound by arithmetic and the other kernels by memory, and they run one after
    /// another.
    pub(super) fn update_seconds(
        &self,
        config: &Config,
        update: &Update,
        precision: Precision,
    ) -> f64 {
        let (teraflops, value_bytes) = match self.bf16_teraflops {
            Some(teraflops) if precision == Precision::Bf16 => (teraflops, 2.0),
            _ => (self.f32_teraflops, 4.0),
        };
        let matmuls = update.flops(config) / (SHARE_OF_PEAK_FLOPS * teraflops * 1e12);
        let bytes = bytes_outside_matmuls(config, update.tokens, value_bytes);
        let other_kernels = bytes / (SHARE_OF_PEAK_BANDWIDTH * self.gigabytes_per_second * 1e9);
        let [encoder_layers, decoder_layers] = config.depths();
        let sublayers = 2 * encoder_layers + 3 * decoder_layers;
        let host = sublayers as f64 * HOST_SECONDS_PER_SUBLAYER;
        host.max(matmuls + other_kernels)
    }
}

/// Counts what the kernels other than matmuls read and write in one update of `tokens` a side.
fn bytes_outside_matmuls(config: &Config, tokens: f64, value_bytes: f64) -> f64 {
    let heads = config.attention_heads();
    let width = config.d_model as f64;
    let inner_width = config.d_ff as f64;
    let projections = (2 * heads.key_width() + heads.value_width()) as f64;

    // A bias reads and writes its layer's output, and its gradient reads it once more.
    let bias_passes = 3.0;
    // A norm passes over its rows four times in each direction, and three times for its gain and
    // bias.
    let norm = 11.0 * width;
    // Attention passes over its queries, keys and values five times, counting both backward
    // kernels.
    let attention = (5.0 + bias_passes) * projections + bias_passes * width + norm;
    // The ReLU's backward pass reads two matrices and writes one.
    let feed_forward = (3.0 + bias_passes) * inner_width + bias_passes * width + norm;

    let [encoder_layers, decoder_layers] = config.depths().map(|depth| depth as f64);
    let layers = encoder_layers * (attention + feed_forward)
        + decoder_layers * (2.0 * attention + feed_forward);
    // The loss reads the f32 logits twice, and writes their gradient.
    let logits = config.vocab_size as f64 * (8.0 + value_bytes);
    // Adam reads and writes four f32 vectors. The norm, the rounding and the embeddings add half as
    // much again.
    let optimiser = 48.0 * config.parameters() as f64;
    tokens * (layers * value_bytes + logits) + optimiser
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected figures were counted from the kernels' source, launch by launch.
    #[test]
    fn an_update_of_base_has_the_counted_flops_and_bytes() {
        let update = Update {
            tokens: 25_000.0,
            sentence_length: 30.0,
            micro_batch_tokens: None,
        };
        let flops = update.flops(&Config::base());
        let bytes = bytes_outside_matmuls(&Config::base(), update.tokens, 2.0);
        assert!((flops / 9.45e12 - 1.0).abs() < 0.02);
        assert!((bytes / 41.5e9 - 1.0).abs() < 0.02);
    }

    #[test]
    fn a_name_may_be_written_as_nvidia_writes_it() {
        assert_eq!(GpuModel::named("RTX 4090").unwrap().name, "rtx4090");
        assert!(GpuModel::named("h1000").is_err());
    }
}
