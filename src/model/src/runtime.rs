//! Chooses a back end, and hides which.

use pipe_contract::{Device, Engine, Error, Machine, Progress, Result, words};
use pipe_ops::{Card, Cpu, CpuPath, Cuda, Extent, Portable, Verdict, check};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::learner::{Joinable, Training};
use crate::network::Transformer;
use crate::{Config, Learner, ModelFolder, Network, Origin, card};

/// What matrix products multiply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
    Int8,
}

impl From<Precision> for pipe_ops::Precision {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::F32 => Self::F32,
            Precision::Bf16 => Self::Bf16,
            Precision::Int8 => Self::Int8,
        }
    }
}

pub struct Runtime {
    engine: Engine,
    card: Option<Card>,
    pub threads: usize,
    path: CpuPath,
    pub precision: Precision,
}

impl Runtime {
    /// With no precision given, it is bf16 where the device has instructions for it.
    pub fn new(machine: &Machine, wanted: Option<Precision>, progress: &dyn Progress) -> Result<Self> {
        let (path, mut engine) = (CpuPath::chosen()?, machine.engine);
        if engine == Engine::Portable && wanted.is_some_and(|precision| precision != Precision::F32) {
            return Err(Error::usage("the portable engine computes in f32 only").remedy("set the precision to f32"));
        }
        let card = match (wanted, machine.device) {
            (Some(Precision::Int8), Device::Cuda(_)) => {
                return Err(Error::usage("int8 is for the CPU only").remedy("use bf16 on a card, or --device cpu"));
            }
            (Some(Precision::Int8), _) => None,
            (_, device) => card::open(device, progress)?,
        };
        let has_bf16 = card.as_ref().map_or(path.has_bf16(), |(_, card)| card.properties.has_bf16());
        let mut precision = wanted.unwrap_or(if has_bf16 { Precision::Bf16 } else { Precision::F32 });
        if let Some(numbered @ (_, card)) = card.as_ref().filter(|_| engine == Engine::Fused) {
            if precision == Precision::Bf16 && !has_bf16 {
                progress.warn(&format!("{} has no bf16, so it computes in f32", card.properties.name));
                precision = Precision::F32;
            }
            if !card::kernels_work(numbered, precision.into(), progress)? {
                engine = Engine::Portable;
            }
        }
        let precision = if engine == Engine::Portable { Precision::F32 } else { precision };
        Ok(Self { engine, card: card.map(|(_, card)| card), threads: machine.threads, path, precision })
    }

    /// For work that takes long enough to wish for a card.
    pub fn for_step(machine: &Machine, wanted: Option<Precision>, progress: &dyn Progress) -> Result<Self> {
        if machine.device == Device::Auto {
            card::mention_unused_card(progress);
        }
        Self::new(machine, wanted, progress)
    }

    /// Compares the fused kernels of a card, or else of the CPU, with the portable engine.
    pub fn check(card: Option<&Card>, precision: Precision, threads: usize) -> Result<Vec<Verdict>> {
        let precision = precision.into();
        match card {
            Some(card) => check(&Cuda::new(card, precision)?.step_by_step(), precision, Extent::Full),
            None => check(&Cpu::new(CpuPath::chosen()?, precision, threads)?, precision, Extent::Full),
        }
    }

    /// Compares the portable engine on a card with the same on the CPU.
    pub fn check_portable(card: &Card) -> Result<Vec<Verdict>> {
        check(&card.portable, Precision::F32.into(), Extent::Short)
    }

    /// The engine and what it runs on, for a record or a benchmark.
    pub fn name(&self) -> String {
        match (self.engine, &self.card) {
            (Engine::Fused, None) => format!("cpu {}", self.path.name()),
            (Engine::Fused, Some(card)) => format!("cuda {}", card.properties.name),
            (Engine::Portable, None) => "portable".to_owned(),
            (Engine::Portable, Some(card)) => format!("portable {}", card.properties.name),
        }
    }

    pub fn is_card(&self) -> bool {
        self.card.is_some()
    }

    /// How many tokens go through the network at once, unless a setting says otherwise.
    ///
    /// More cores need more rows to share. It follows the machine and not `--threads`, since it decides the rounding.
    pub fn micro_batch_tokens(&self, config: &Config) -> usize {
        let value_bytes = if self.precision == Precision::Bf16 { 2 } else { 4 };
        match &self.card {
            Some(card) => {
                card::fitting_tokens(config, card.properties.total_bytes, value_bytes, self.engine == Engine::Portable)
            }
            None => 1024 * std::thread::available_parallelism().map_or(1, usize::from).div_ceil(4).min(8),
        }
    }

    /// Refuses a training that cannot fit in this machine's memory.
    pub fn require_memory(&self, config: &Config) -> Result<()> {
        let report = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
        let kibibytes = |name| {
            report.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok())
        };
        // Weights, two moments and, unless a card holds them, gradients.
        let needed = (config.parameters() as u64).saturating_mul(if self.is_card() { 12 } else { 16 });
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

    /// The `frozen` parts of the model stay as they are.
    pub fn learner(&self, origin: Origin, frozen: &[String]) -> Result<Box<dyn Learner>> {
        Ok(self.joinable(origin, frozen)?)
    }

    pub(crate) fn joinable(&self, origin: Origin, frozen: &[String]) -> Result<Box<dyn Joinable>> {
        Ok(match (self.engine, &self.card) {
            (Engine::Fused, None) => Box::new(Training::new(self.cpu()?, origin, frozen)?),
            (Engine::Fused, Some(card)) => {
                Box::new(Training::new(Cuda::new(card, self.precision.into())?, origin, frozen)?)
            }
            (Engine::Portable, _) => Box::new(Training::new(self.portable(), origin, frozen)?),
        })
    }

    /// Several `folders` make an ensemble.
    pub fn network(&self, folders: &[ModelFolder]) -> Result<Box<dyn Network>> {
        Ok(match (self.engine, &self.card) {
            (Engine::Fused, None) => Box::new(Transformer::ensemble(self.cpu()?, folders)?),
            (Engine::Fused, Some(card)) => {
                Box::new(Transformer::ensemble(Cuda::new(card, self.precision.into())?, folders)?)
            }
            (Engine::Portable, _) => Box::new(Transformer::ensemble(self.portable(), folders)?),
        })
    }

    fn cpu(&self) -> Result<Cpu> {
        Cpu::new(self.path, self.precision.into(), self.threads)
    }

    fn portable(&self) -> Portable {
        self.card.as_ref().map_or_else(Portable::on_cpu, |card| card.portable.clone())
    }
}
