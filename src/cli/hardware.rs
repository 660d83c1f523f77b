//! Arguments that say what computes.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pipe_machine::{Device, Engine, Machine};
use pipe_messages::{Error, Result};
use pipe_model::{CpuPath, Gpu, Precision, Runtime, Translator};
use pipe_runner::Planned;
use serde::{Deserialize, Serialize};

use super::options::{count, one_of};
use crate::screen;

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
enum EngineName {
    /// Our own kernels
    Fused,
    /// Stock candle: slow, and the reference for the other
    Portable,
}

#[derive(Clone, Args, Serialize, Deserialize)]
pub struct Place {
    /// Where to compute: auto, cpu, cuda or cuda:N. With cuda:N,N,… `run` trains on all those GPUs
    #[arg(long, default_value = "auto")]
    pub device: String,
}

impl Place {
    /// At least one.
    pub fn devices(&self) -> Result<Vec<Device>> {
        let wrong = |problem| Error::usage(format!("--device {}: {problem}", self.device));
        let numbers = self
            .device
            .strip_prefix("cuda:")
            .map(|list| list.split(',').map(|number| number.parse().ok()));
        match (
            self.device.as_str(),
            numbers.and_then(Iterator::collect::<Option<Vec<usize>>>),
        ) {
            ("auto", _) => Ok(vec![Device::Auto]),
            ("cpu", _) => Ok(vec![Device::Cpu]),
            ("cuda", _) => Ok(vec![Device::Cuda(0)]),
            (_, Some(gpus))
                if (1..gpus.len()).any(|place| gpus[..place].contains(&gpus[place])) =>
            {
                Err(wrong("a GPU is named twice"))
            }
            (_, Some(gpus)) => Ok(gpus.into_iter().map(Device::Cuda).collect()),
            _ => Err(wrong("there is no such device").remedy(
                "use `auto`, `cpu`, `cuda`, `cuda:N` for GPU N, or `cuda:0,1` for several",
            )),
        }
    }

    pub fn device(&self) -> Result<Device> {
        match self.devices()?[..] {
            [device] => Ok(device),
            _ => Err(Error::usage(format!(
                "--device {}: only `run` takes several GPUs",
                self.device
            ))),
        }
    }
}

/// None of these enters a key.
#[derive(Clone, Args, Serialize, Deserialize)]
pub struct Hardware {
    #[command(flatten)]
    pub place: Place,
    /// How many threads compute [default: every core]
    #[arg(long, value_name = "N", value_parser = count())]
    pub threads: Option<usize>,
    /// What computes
    #[arg(long, default_value = "fused")]
    engine: EngineName,
    /// Never use the network
    #[arg(long)]
    offline: bool,
}

impl Hardware {
    /// A missing GPU should show now, and not after the download.
    pub fn require(&self, device: Device) -> Result<()> {
        let Device::Cuda(ordinal) = device else {
            return Ok(());
        };
        Gpu::open(ordinal)
            .map(drop)
            .map_err(|error| error.within(format_args!("--device {}", self.place.device)))
    }

    /// Once in a process.
    pub fn machine(&self, device: Device) -> Result<Machine> {
        CpuPath::chosen().and_then(|_| self.require(device))?;
        let threads = self
            .threads
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        pipe_stages::use_threads(threads)?;
        let engine = if matches!(self.engine, EngineName::Fused) {
            Engine::Fused
        } else {
            Engine::Portable
        };
        Ok(Machine {
            threads,
            device,
            engine,
            mirror: None,
            offline: self.offline,
            tensorboard: None,
            rank_group: None,
        })
    }
}

/// Fails if a step of `plan` will want a GPU that cannot be opened. That should show now, and not after the download.
pub fn require_gpu_for(plan: &[Planned], machine: &Machine) -> Result<()> {
    if plan
        .iter()
        .any(|planned| planned.record.is_none() && planned.step.stage.uses_gpu())
    {
        pipe_model::open_gpu(machine.device)?;
    }
    Ok(())
}

#[derive(Args)]
pub struct Model {
    /// A folder with model.safetensors, tokenizer.json and config.json; repeat it for an ensemble
    #[arg(long, value_name = "DIR", required = true)]
    model: Vec<PathBuf>,
    /// What matrix products multiply
    #[arg(long, default_value = "f32", value_parser = one_of::<Precision>(&["f32", "bf16", "int8"]))]
    precision: Precision,
    #[command(flatten)]
    hardware: Hardware,
}

impl Model {
    /// With the number of threads that it runs on.
    pub fn open(&self) -> Result<(Translator, usize)> {
        let machine = self.hardware.machine(self.hardware.place.device()?)?;
        let runtime = Runtime::new(&machine, Some(self.precision), &screen::Warnings)?;
        Ok((Translator::open(&self.model, &runtime)?, machine.threads))
    }
}
