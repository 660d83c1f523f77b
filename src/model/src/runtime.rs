//! Chooses a back end and a precision, and makes trainers and networks that hide the choice.

use pipe_machine::{Device, Engine, Machine};
use pipe_messages::{Error, Progress, Result};
use pipe_ops::{Cpu, CpuPath, Cuda, Extent, Gpu, Portable, Verdict, check};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::memory::{fitting_tokens, require_host_memory};
use crate::trainer::{LocalTrainer, RankTrainer};
use crate::transformer::Transformer;
use crate::{Config, ModelFolder, Network, Origin, Trainer, gpu};

/// The number format in which matrices are multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    #[default]
    F32,
    Bf16,
    Int8,
}

impl Precision {
    /// Returns the size of one value that a matmul reads.
    pub(crate) fn value_bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
            Self::Int8 => 1,
        }
    }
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

/// The device, the engine and the precision that a model runs with.
#[derive(Clone)]
pub struct Runtime {
    engine: Engine,
    /// The GPU to compute on. Without one, the CPU computes.
    gpu: Option<Gpu>,
    /// How many threads compute on the CPU.
    pub threads: usize,
    cpu_path: CpuPath,
    /// The precision that is really used, which is f32 wherever the wanted one is not available.
    pub precision: Precision,
    /// The number of the GPU, as `--device cuda:N` has it.
    pub gpu_index: Option<usize>,
}

impl Runtime {
    /// Opens the machine's device, and warns wherever it falls back on something slower.
    ///
    /// With no precision given, it is bf16 where the device has instructions for it, and f32
    /// elsewhere.
    pub fn new(
        machine: &Machine,
        wanted: Option<Precision>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let cpu_path = CpuPath::chosen()?;
        let wants_reduced_precision = matches!(wanted, Some(Precision::Bf16 | Precision::Int8));
        if machine.engine == Engine::Portable && wants_reduced_precision {
            return Err(Error::usage("the portable engine computes in f32 only")
                .remedy("set the precision to f32"));
        }
        let opened = choose_gpu(machine, wanted, progress)?;
        let has_bf16 = match &opened {
            Some((_, gpu)) => gpu.properties.has_bf16(),
            None => cpu_path.has_bf16(),
        };
        let mut precision = match wanted {
            Some(precision) => precision,
            None if has_bf16 => Precision::Bf16,
            None => Precision::F32,
        };

        let mut engine = machine.engine;
        if let (Engine::Fused, Some((index, gpu))) = (engine, &opened) {
            if precision == Precision::Bf16 && !has_bf16 {
                let name = &gpu.properties.name;
                progress.warn(&format!("{name} has no bf16, so it computes in f32"));
                precision = Precision::F32;
            }
            if !gpu::kernels_work(*index, gpu, precision.into(), progress)? {
                engine = Engine::Portable;
            }
        }
        if engine == Engine::Portable {
            precision = Precision::F32;
        }
        Ok(Self {
            engine,
            gpu_index: opened.as_ref().map(|(index, _)| *index),
            gpu: opened.map(|(_, gpu)| gpu),
            threads: machine.threads,
            cpu_path,
            precision,
        })
    }

    /// As [`Self::new`], for work that takes long enough to wish for a GPU. It mentions one that
    /// this build cannot use.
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
            Some(gpu) => {
                let backend = Cuda::new(gpu, precision)?.step_by_step();
                check(&backend, precision, extent)
            }
            None => {
                let backend = Cpu::new(CpuPath::chosen()?, precision, threads)?;
                check(&backend, precision, extent)
            }
        }
    }

    /// Compares the portable engine on a GPU with the same engine on the CPU.
    pub fn check_portable(gpu: &Gpu) -> Result<Vec<Verdict>> {
        check(&gpu.portable, Precision::F32.into(), Extent::Short)
    }

    /// Names the engine and what it runs on, for a record or a benchmark.
    pub fn name(&self) -> String {
        match (self.engine, &self.gpu) {
            (Engine::Fused, None) => format!("cpu {}", self.cpu_path.name()),
            (Engine::Fused, Some(gpu)) => format!("cuda {}", gpu.properties.name),
            (Engine::Portable, None) => "portable".to_owned(),
            (Engine::Portable, Some(gpu)) => format!("portable {}", gpu.properties.name),
        }
    }

    /// Returns how many sentences are enough to keep the device busy in a search.
    pub fn sentences_at_once(&self) -> usize {
        if self.is_gpu() {
            1024
        } else {
            64 * self.threads
        }
    }

    /// Returns whether a GPU computes.
    pub fn is_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    /// Returns how many tokens go through the network at once, unless a setting says otherwise.
    pub fn micro_batch_tokens(&self, config: &Config) -> usize {
        let Some(total_bytes) = self.gpu_bytes() else {
            return Self::cpu_micro_batch_tokens();
        };
        fitting_tokens(
            config,
            total_bytes,
            self.precision.value_bytes(),
            self.engine,
        )
    }

    /// Returns the size of a micro-batch on the CPU, where more cores need more tokens to share.
    ///
    /// It follows the machine and not `--threads`, since it decides the rounding.
    pub(crate) fn cpu_micro_batch_tokens() -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        1024 * cores.div_ceil(4).min(8)
    }

    /// Returns the size of the GPU's memory, if a GPU computes.
    pub(crate) fn gpu_bytes(&self) -> Option<usize> {
        self.gpu.as_ref().map(|gpu| gpu.properties.total_bytes)
    }

    /// Returns the same device and engine with another precision.
    pub(crate) fn in_precision(&self, precision: Precision) -> Self {
        Self {
            precision,
            ..self.clone()
        }
    }

    /// Makes a trainer that works alone. The `frozen` parts of the model stay as they are.
    pub fn trainer(&self, origin: Origin, frozen: &[String]) -> Result<Box<dyn Trainer>> {
        let trainer = self.rank_trainer(origin, frozen)?;
        Ok(trainer)
    }

    /// Makes a trainer that can join other ranks.
    pub(crate) fn rank_trainer(
        &self,
        origin: Origin,
        frozen: &[String],
    ) -> Result<Box<dyn RankTrainer>> {
        Ok(match (self.engine, &self.gpu) {
            (Engine::Fused, None) => Box::new(LocalTrainer::new(self.cpu()?, origin, frozen)?),
            (Engine::Fused, Some(gpu)) => {
                Box::new(LocalTrainer::new(self.cuda(gpu)?, origin, frozen)?)
            }
            (Engine::Portable, _) => Box::new(LocalTrainer::new(self.portable(), origin, frozen)?),
        })
    }

    /// Loads a model for decoding and scoring. Several `folders` make an ensemble.
    pub fn network(&self, folders: &[ModelFolder]) -> Result<Box<dyn Network>> {
        if !self.is_gpu() {
            let parameters: usize = folders
                .iter()
                .map(|folder| folder.config.parameters())
                .sum();
            // The weights are held in f32, and again in a packed copy.
            let bytes = parameters as f64 * (4 + self.precision.value_bytes()) as f64;
            require_host_memory(bytes, "make the model smaller")?;
        }
        Ok(match (self.engine, &self.gpu) {
            (Engine::Fused, None) => Box::new(Transformer::ensemble(self.cpu()?, folders)?),
            (Engine::Fused, Some(gpu)) => {
                Box::new(Transformer::ensemble(self.cuda(gpu)?, folders)?)
            }
            (Engine::Portable, _) => Box::new(Transformer::ensemble(self.portable(), folders)?),
        })
    }

    fn cpu(&self) -> Result<Cpu> {
        Cpu::new(self.cpu_path, self.precision.into(), self.threads)
    }

    fn cuda(&self, gpu: &Gpu) -> Result<Cuda> {
        Cuda::new(gpu, self.precision.into())
    }

    fn portable(&self) -> Portable {
        match &self.gpu {
            Some(gpu) => gpu.portable.clone(),
            None => Portable::on_cpu(),
        }
    }
}

/// Opens the GPU to compute on, and returns it with its index. Returns `None` if the CPU is to
/// compute.
fn choose_gpu(
    machine: &Machine,
    wanted: Option<Precision>,
    progress: &dyn Progress,
) -> Result<Option<(usize, Gpu)>> {
    if wanted == Some(Precision::Int8) {
        if matches!(machine.device, Device::Cuda(_)) {
            return Err(Error::usage("int8 is for the CPU only")
                .remedy("use bf16 on a GPU, or --device cpu"));
        }
        return Ok(None);
    }
    let Some((index, gpu)) = gpu::open(machine.device)? else {
        if machine.device == Device::Auto && Gpu::is_supported() {
            progress.warn("CUDA finds no GPU; computing on the CPU");
        }
        return Ok(None);
    };
    if machine.engine == Engine::Portable {
        gpu.require_portable()?;
    }
    Ok(Some((index, gpu)))
}
