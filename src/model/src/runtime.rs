//! Chooses a back end, and hides which.

use pipe_machine::{Device, Engine, Machine};
use pipe_messages::{Error, Progress, Result, words};
use pipe_ops::{Cpu, CpuPath, Cuda, Extent, Gpu, Portable, Verdict, check};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::memory::HostMemory;
use crate::network::Transformer;
use crate::trainer::{Joinable, Training};
use crate::{Config, ModelFolder, Network, Origin, Trainer, gpu};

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

#[derive(Clone)]
pub struct Runtime {
    engine: Engine,
    gpu: Option<Gpu>,
    pub threads: usize,
    path: CpuPath,
    pub precision: Precision,
}

impl Runtime {
    /// With no precision given, it is bf16 where the device has instructions for it.
    pub fn new(
        machine: &Machine,
        wanted: Option<Precision>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let (path, mut engine) = (CpuPath::chosen()?, machine.engine);
        if engine == Engine::Portable && wanted.is_some_and(|precision| precision != Precision::F32)
        {
            return Err(Error::usage("the portable engine computes in f32 only")
                .remedy("set the precision to f32"));
        }
        let gpu = match (wanted, machine.device) {
            (Some(Precision::Int8), Device::Cuda(_)) => {
                return Err(Error::usage("int8 is for the CPU only")
                    .remedy("use bf16 on a GPU, or --device cpu"));
            }
            (Some(Precision::Int8), _) => None,
            (_, device) => gpu::open(device)?,
        };
        match &gpu {
            Some((_, gpu)) if engine == Engine::Portable => gpu.require_portable()?,
            None if machine.device == Device::Auto
                && Gpu::is_supported()
                && wanted != Some(Precision::Int8) =>
            {
                progress.warn("CUDA finds no GPU; computing on the CPU");
            }
            _ => {}
        }
        let has_bf16 = gpu
            .as_ref()
            .map_or(path.has_bf16(), |(_, gpu)| gpu.properties.has_bf16());
        let mut precision = wanted.unwrap_or(if has_bf16 {
            Precision::Bf16
        } else {
            Precision::F32
        });
        if let Some(numbered @ (_, gpu)) = gpu.as_ref().filter(|_| engine == Engine::Fused) {
            if precision == Precision::Bf16 && !has_bf16 {
                progress.warn(&format!(
                    "{} has no bf16, so it computes in f32",
                    gpu.properties.name
                ));
                precision = Precision::F32;
            }
            if !gpu::kernels_work(numbered, precision.into(), progress)? {
                engine = Engine::Portable;
            }
        }
        let precision = if engine == Engine::Portable {
            Precision::F32
        } else {
            precision
        };
        Ok(Self {
            engine,
            gpu: gpu.map(|(_, gpu)| gpu),
            threads: machine.threads,
            path,
            precision,
        })
    }

    /// For work that takes long enough to wish for a GPU.
    pub fn for_step(
        machine: &Machine,
        wanted: Option<Precision>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        if machine.device == Device::Auto {
            gpu::mention_unused_gpu(progress);
        }
        Self::new(machine, wanted, progress)
    }

    /// Compares the fused kernels of a GPU, or else of the CPU, with the portable engine.
    pub fn check(
        gpu: Option<&Gpu>,
        precision: Precision,
        threads: usize,
        extent: Extent,
    ) -> Result<Vec<Verdict>> {
        let precision = precision.into();
        match gpu {
            Some(gpu) => check(
                &Cuda::new(gpu, precision)?.step_by_step(),
                precision,
                extent,
            ),
            None => check(
                &Cpu::new(CpuPath::chosen()?, precision, threads)?,
                precision,
                extent,
            ),
        }
    }

    /// Compares the portable engine on a GPU with the same on the CPU.
    pub fn check_portable(gpu: &Gpu) -> Result<Vec<Verdict>> {
        check(&gpu.portable, Precision::F32.into(), Extent::Short)
    }

    /// The engine and what it runs on, for a record or a benchmark.
    pub fn name(&self) -> String {
        match (self.engine, &self.gpu) {
            (Engine::Fused, None) => format!("cpu {}", self.path.name()),
            (Engine::Fused, Some(gpu)) => format!("cuda {}", gpu.properties.name),
            (Engine::Portable, None) => "portable".to_owned(),
            (Engine::Portable, Some(gpu)) => format!("portable {}", gpu.properties.name),
        }
    }

    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// How many tokens go through the network at once, unless a setting says otherwise.
    ///
    /// More cores need more rows to share. It follows the machine and not `--threads`, since it decides the rounding.
    pub fn micro_batch_tokens(&self, config: &Config) -> usize {
        let value_bytes = if self.precision == Precision::Bf16 {
            2
        } else {
            4
        };
        match &self.gpu {
            Some(gpu) => gpu::fitting_tokens(
                config,
                gpu.properties.total_bytes,
                value_bytes,
                self.engine == Engine::Portable,
            ),
            None => Self::cpu_micro_batch_tokens(),
        }
    }

    pub(crate) fn cpu_micro_batch_tokens() -> usize {
        1024 * std::thread::available_parallelism()
            .map_or(1, usize::from)
            .div_ceil(4)
            .min(8)
    }

    pub(crate) fn gpu_bytes(&self) -> Option<usize> {
        self.gpu.as_ref().map(|gpu| gpu.properties.total_bytes)
    }

    pub(crate) fn in_precision(&self, precision: Precision) -> Self {
        Self {
            precision,
            ..self.clone()
        }
    }

    /// Refuses a training that cannot fit in this machine's memory.
    pub fn require_memory(&self, config: &Config) -> Result<()> {
        // Weights, two moments and, unless a GPU holds them, gradients.
        let needed =
            (config.parameters() as u64).saturating_mul(if self.is_gpu() { 12 } else { 16 });
        let Some(memory) = HostMemory::read() else {
            return Ok(());
        };
        let most = memory.total_bytes + memory.swap_bytes;
        if needed <= most {
            return Ok(());
        }
        Err(Error::usage(format!(
            "this model needs at least {} of memory to train, and the machine has {}",
            words::size(needed),
            words::size(most)
        ))
        .remedy("make the model smaller"))
    }

    /// The `frozen` parts of the model stay as they are.
    pub fn trainer(&self, origin: Origin, frozen: &[String]) -> Result<Box<dyn Trainer>> {
        Ok(self.joinable(origin, frozen)?)
    }

    pub(crate) fn joinable(&self, origin: Origin, frozen: &[String]) -> Result<Box<dyn Joinable>> {
        Ok(match (self.engine, &self.gpu) {
            (Engine::Fused, None) => Box::new(Training::new(self.cpu()?, origin, frozen)?),
            (Engine::Fused, Some(gpu)) => Box::new(Training::new(
                Cuda::new(gpu, self.precision.into())?,
                origin,
                frozen,
            )?),
            (Engine::Portable, _) => Box::new(Training::new(self.portable(), origin, frozen)?),
        })
    }

    /// Several `folders` make an ensemble.
    pub fn network(&self, folders: &[ModelFolder]) -> Result<Box<dyn Network>> {
        Ok(match (self.engine, &self.gpu) {
            (Engine::Fused, None) => Box::new(Transformer::ensemble(self.cpu()?, folders)?),
            (Engine::Fused, Some(gpu)) => Box::new(Transformer::ensemble(
                Cuda::new(gpu, self.precision.into())?,
                folders,
            )?),
            (Engine::Portable, _) => Box::new(Transformer::ensemble(self.portable(), folders)?),
        })
    }

    fn cpu(&self) -> Result<Cpu> {
        Cpu::new(self.path, self.precision.into(), self.threads)
    }

    fn portable(&self) -> Portable {
        self.gpu
            .as_ref()
            .map_or_else(Portable::on_cpu, |gpu| gpu.portable.clone())
    }
}
