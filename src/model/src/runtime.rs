//! Chooses a back end, and hides which.

use pipe_contract::{Engine, Error, Machine, Result, words};
use pipe_ops::{Cpu, CpuPath, Portable};
use serde::{Deserialize, Serialize};

use crate::learner::Training;
use crate::network::Transformer;
use crate::{Config, Learner, ModelFolder, Network, Origin};

/// What matrix products multiply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
    Int8,
}

#[derive(Clone, Copy)]
pub struct Runtime {
    engine: Engine,
    threads: usize,
    path: CpuPath,
    pub precision: Precision,
}

impl Runtime {
    /// With no precision given, it is bf16 where the CPU has instructions for it.
    pub fn new(machine: &Machine, precision: Option<Precision>) -> Result<Self> {
        let (path, fused) = (CpuPath::chosen()?, machine.engine == Engine::Fused);
        let precision = precision.unwrap_or(if fused && path.has_bf16() { Precision::Bf16 } else { Precision::F32 });
        if !fused && precision != Precision::F32 {
            return Err(Error::usage("the portable engine computes in f32 only").remedy("set the precision to f32"));
        }
        Ok(Self { engine: machine.engine, threads: machine.threads, path, precision })
    }

    /// The engine and its vector code, for a record or a benchmark.
    pub fn name(self) -> String {
        if self.engine == Engine::Fused { format!("cpu {}", self.path.name()) } else { "portable".to_owned() }
    }

    /// How many tokens go through the network at once, unless a setting says otherwise.
    ///
    /// More cores need more rows to share. It follows the machine and not `--threads`, since it decides the rounding.
    pub fn micro_batch_tokens() -> usize {
        1024 * std::thread::available_parallelism().map_or(1, usize::from).div_ceil(4).min(8)
    }

    /// Refuses a training that cannot fit in this machine's memory.
    pub fn require_memory(self, config: &Config) -> Result<()> {
        let report = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let kibibytes = |name| {
            report.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok())
        };
        // Weights, gradients and two moments.
        let needed = (config.parameters() as u64).saturating_mul(16);
        match kibibytes("MemTotal:").map(|memory| 1024 * (memory + kibibytes("SwapTotal:").unwrap_or(0))) {
            Some(memory) if memory < needed => {
                let (needed, memory) = (words::size(needed), words::size(memory));
                Err(Error::usage(format!(
                    "this model needs at least {needed} of memory to train, and the machine has {memory}"
                ))
                .remedy("make the model smaller"))
            }
            _ => Ok(()),
        }
    }

    pub fn learner(self, origin: Origin) -> Result<Box<dyn Learner>> {
        Ok(match self.engine {
            Engine::Fused => Box::new(Training::new(self.cpu()?, origin)?),
            Engine::Portable => Box::new(Training::new(Portable::on_cpu(), origin)?),
        })
    }

    pub fn network(self, folder: &ModelFolder) -> Result<Box<dyn Network>> {
        Ok(match self.engine {
            Engine::Fused => Box::new(Transformer::read(self.cpu()?, folder)?),
            Engine::Portable => Box::new(Transformer::read(Portable::on_cpu(), folder)?),
        })
    }

    fn cpu(self) -> Result<Cpu> {
        let precision = match self.precision {
            Precision::F32 => pipe_ops::Precision::F32,
            Precision::Bf16 => pipe_ops::Precision::Bf16,
            Precision::Int8 => pipe_ops::Precision::Int8,
        };
        Cpu::new(self.path, precision, self.threads)
    }
}
