//! Finds out how much memory this machine has, and how many tokens of a training fit on a GPU.

use pipe_machine::Engine;
use pipe_messages::{Error, Result, words};
use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

use crate::Config;

/// What a parameter takes on a GPU: its value, its gradient and two moments in f32, and a copy in
/// bf16.
pub const GPU_BYTES_PER_PARAMETER: usize = 18;

/// A micro-batch is never made smaller than this in advance.
const MIN_MICRO_BATCH_TOKENS: usize = 64;

/// The host's memory, as opposed to a GPU's.
#[derive(Clone, Copy)]
pub struct HostMemory {
    /// The size of the RAM.
    pub total_bytes: u64,
    /// What a new program could use without swapping.
    pub available_bytes: u64,
    /// The size of the swap space.
    pub swap_bytes: u64,
}

impl HostMemory {
    /// Asks the operating system. Returns `None` where it gives no answer.
    pub fn read() -> Option<Self> {
        let only_memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::everything());
        let system = System::new_with_specifics(only_memory);
        let memory = Self {
            total_bytes: system.total_memory(),
            available_bytes: system.available_memory(),
            swap_bytes: system.total_swap(),
        };
        (memory.total_bytes > 0).then_some(memory)
    }
}

/// The most memory that this process can get, and what sets that bound.
pub struct MemoryLimit {
    pub bytes: u64,
    /// The words that complete "and … 3.0 GB", such as "the machine has".
    pub origin: &'static str,
}

impl MemoryLimit {
    /// Returns the least of the machine's memory, the cgroup's limit and the process's own limits.
    pub fn find() -> Option<Self> {
        let memory = HostMemory::read()?;
        let mut limit = Self {
            bytes: memory.total_bytes + memory.swap_bytes,
            origin: "the machine has",
        };
        // A cgroup without a limit reports the size of the RAM.
        let cgroup_bytes = cgroup_limit().filter(|bytes| *bytes < memory.total_bytes);
        limit.lower_to(cgroup_bytes, "its job or container is limited to");
        for resource in [Resource::As, Resource::Data] {
            limit.lower_to(getrlimit(resource).current, "`ulimit` allows");
        }
        Some(limit)
    }

    fn lower_to(&mut self, bytes: Option<u64>, origin: &'static str) {
        if let Some(bytes) = bytes
            && bytes < self.bytes
        {
            *self = Self { bytes, origin };
        }
    }
}

/// Refuses a model that needs more memory than this process can get. `remedy` says how to need less.
pub fn require_host_memory(needed_bytes: f64, remedy: &str) -> Result<()> {
    let Some(limit) = MemoryLimit::find() else {
        return Ok(());
    };
    if needed_bytes <= limit.bytes as f64 {
        return Ok(());
    }
    let problem = format!(
        "this model needs at least {} of memory, and {} {}",
        words::size(needed_bytes as u64),
        limit.origin,
        words::size(limit.bytes)
    );
    Err(Error::usage(problem).remedy(format!("{remedy}, or allow it more memory")))
}

fn cgroup_limit() -> Option<u64> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new();
    let only_this_process = ProcessesToUpdate::Some(&[pid]);
    system.refresh_processes_specifics(only_this_process, false, ProcessRefreshKind::nothing());
    Some(system.process(pid)?.cgroup_limits()?.total_memory)
}

/// Returns how many activations a training keeps for each token of a side until its backward pass.
pub fn saved_activations(config: &Config) -> usize {
    let heads = config.attention_heads();
    let width = config.d_model;
    // A sub-layer keeps its input and its normalised output, and what its branch computed.
    let attention = 2 * (width + heads.key_width() + heads.value_width());
    let needs_inputs = config.is_gated() || config.activation().backward_needs_input();
    let saved_inputs = usize::from(needs_inputs) * config.expanded_width();
    let feed_forward = 2 * width + config.d_ff + saved_inputs;
    // An encoder layer and a decoder layer have three attentions and two feed-forward blocks
    // together.
    let pair_of_layers = 3 * attention + 2 * feed_forward;
    let [encoder_layers, decoder_layers] = config.depths();
    encoder_layers.max(decoder_layers) * pair_of_layers + 2 * config.d_ff
}

/// Returns how many tokens a side fit beside the model on a GPU with `total_bytes` of memory.
///
/// It follows the GPU's whole memory, not what is free, since it decides the rounding.
pub fn fitting_tokens(
    config: &Config,
    total_bytes: usize,
    value_bytes: usize,
    engine: Engine,
) -> usize {
    // Only the portable engine holds the logits of all tokens at once.
    let logits = match engine {
        Engine::Portable => 8 * config.vocab_size,
        Engine::Fused => 0,
    };
    let bytes_per_token = value_bytes * (saved_activations(config) + logits);
    // A third of the memory is left for chunks of logits and for spare buffers.
    let usable_bytes = total_bytes / 3 * 2;
    let free_bytes = usable_bytes.saturating_sub(GPU_BYTES_PER_PARAMETER * config.parameters());
    (free_bytes / bytes_per_token).max(MIN_MICRO_BATCH_TOKENS)
}
