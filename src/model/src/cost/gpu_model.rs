//! The time of an update on a GPU that is not here, from its data sheet and a count of the update's
//! work.

use std::collections::BTreeMap;

use pipe_machine::KernelCost;
use pipe_messages::{Error, Result, words};
use pipe_ops::Work;

use super::counting::{Repeated, count_update};
use super::workload::Update;
use crate::{Config, Precision};

// These shares are assumptions. None has been measured on a GPU.
const SHARE_OF_PEAK_FLOPS: f64 = 0.56;
const GEMM_SHARE_OF_PEAK_BANDWIDTH: f64 = 0.85;
const SHARE_OF_PEAK_BANDWIDTH: f64 = 0.46;

/// The host's time to queue one launch. It bounds the speed of small updates.
const HOST_SECONDS_PER_LAUNCH: f64 = 8e-6;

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

    /// Counts the launches of one update, and estimates their time. The longest kind comes first.
    pub(super) fn kernel_costs(
        &self,
        config: &Config,
        update: &Update,
        precision: Precision,
    ) -> Result<Vec<KernelCost>> {
        let mut costs = BTreeMap::<_, KernelCost>::new();
        for launch in count_update(config, update, precision, self.memory_bytes())? {
            let Repeated { work, times } = launch;
            let cost = costs.entry(work.kernel.clone()).or_default();
            cost.kernel = work.kernel.to_string();
            cost.launches += times;
            cost.flops += times as f64 * work.flops;
            cost.bytes += times as f64 * work.bytes;
            cost.seconds += times as f64 * self.seconds(&work, precision);
        }
        let mut costs: Vec<KernelCost> = costs.into_values().collect();
        costs.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
        Ok(costs)
    }

    /// Estimates the time of one launch, which is bound either by arithmetic or by memory.
    fn seconds(&self, work: &Work, precision: Precision) -> f64 {
        let teraflops = match self.bf16_teraflops {
            Some(teraflops) if precision == Precision::Bf16 => teraflops,
            _ => self.f32_teraflops,
        };
        let share_of_bandwidth = if work.kernel == Work::GEMM {
            GEMM_SHARE_OF_PEAK_BANDWIDTH
        } else {
            SHARE_OF_PEAK_BANDWIDTH
        };
        let arithmetic = work.flops / (SHARE_OF_PEAK_FLOPS * teraflops * 1e12);
        let memory = work.bytes / (share_of_bandwidth * self.gigabytes_per_second * 1e9);
        arithmetic.max(memory)
    }
}

/// Estimates the time of an update from its kernels, which run one after another.
pub(super) fn update_seconds(kernels: &[KernelCost]) -> f64 {
    let total = KernelCost::total(kernels);
    let host_seconds = total.launches as f64 * HOST_SECONDS_PER_LAUNCH;
    total.seconds.max(host_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Optimiser;

    const UPDATE: Update = Update {
        tokens: 25_000.0,
        sentence_length: 25.0,
        micro_batch_tokens: None,
        rounds_small_gradients: true,
        optimiser: Optimiser::Adam,
    };

    fn on_h100(update: &Update) -> Vec<KernelCost> {
        let h100 = GpuModel::named("h100").unwrap();
        let costs = h100.kernel_costs(&Config::base(), update, Precision::Bf16);
        costs.unwrap()
    }

    fn gemms(costs: &[KernelCost]) -> &KernelCost {
        let is_gemm = |cost: &&KernelCost| cost.kernel == Work::GEMM;
        costs.iter().find(is_gemm).unwrap()
    }

    #[test]
    fn the_gemms_of_base_take_six_flops_for_each_weight_and_token() {
        let attention = 4 * 512 * 512;
        let feed_forward = 2 * 512 * 2048;
        let weights = 18 * attention + 12 * feed_forward + 37_000 * 512;
        let expected = 6.0 * f64::from(weights) * UPDATE.tokens;
        assert_eq!(gemms(&on_h100(&UPDATE)).flops, expected);
    }

    #[test]
    fn an_update_of_base_moves_at_most_27_gb_outside_the_gemms_in_450_launches() {
        let costs = on_h100(&UPDATE);
        let total = KernelCost::total(&costs);
        assert!(total.bytes - gemms(&costs).bytes <= 27e9, "{}", total.bytes);
        assert!(total.launches <= 450, "{}", total.launches);
        for cost in &costs {
            let is_slow = cost.kernel.ends_with("_unaligned") && cost.bytes > 1e6;
            assert!(!is_slow, "{}", cost.kernel);
        }
    }

    #[test]
    fn micro_batches_repeat_the_layers_and_not_the_optimiser() {
        let split = on_h100(&Update {
            micro_batch_tokens: Some(5000),
            ..UPDATE
        });
        let launches = |kernel: &str| {
            let cost = split.iter().find(|cost| cost.kernel == kernel);
            cost.unwrap().launches
        };
        assert_eq!(launches("flash_attention_64"), 5 * 18);
        assert_eq!(launches("adam"), 1);
        assert_eq!(gemms(&split).flops, gemms(&on_h100(&UPDATE)).flops);
    }

    #[test]
    fn a_name_may_be_written_as_nvidia_writes_it() {
        assert_eq!(GpuModel::named("RTX 4090").unwrap().name, "rtx4090");
        assert!(GpuModel::named("h1000").is_err());
    }
}
