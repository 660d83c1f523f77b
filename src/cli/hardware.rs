//! Arguments that say which hardware computes, and which model it runs.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pipe_app::hardware::{DeviceChoice, HardwareOptions};
use pipe_app::model_folder;
use pipe_machine::{Device, Engine, Machine};
use pipe_messages::Result;
use pipe_model::{ModelFolder, Precision, Prompt, Runtime, Translator};

use super::options::{Places, count, one_of};
use crate::screen;

/// The argument `--device`.
#[derive(Args)]
pub struct DeviceArgument {
    /// The device to compute on: `cpu`, `cuda` for the first GPU, `cuda:N` for GPU N, or `auto` for
    /// a GPU if there is one. `pipe run` also takes several GPUs, as in `cuda:0,1`
    #[arg(long, default_value = "auto")]
    device: String,
}

impl DeviceArgument {
    fn choice(&self) -> Result<DeviceChoice> {
        self.device.parse()
    }

    /// Returns the device, for a command that cannot use several.
    pub fn device(&self) -> Result<Device> {
        self.choice()?.single()
    }
}

/// The arguments of every command that runs a model or a pipeline.
#[derive(Args)]
pub struct Hardware {
    #[command(flatten)]
    pub place: DeviceArgument,
    /// The number of CPU threads to compute with [default: one for each core]
    #[arg(long, value_name = "N", value_parser = count())]
    threads: Option<usize>,
    /// Which implementation of the model's operations to use. Keep the default unless
    /// `pipe doctor` finds a fault in it
    #[arg(long, default_value = "fused")]
    engine: EngineName,
    /// Never use the network. A file that is neither in the store nor in the mirror is then an
    /// error
    #[arg(long)]
    offline: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum EngineName {
    /// The fast kernels that were written for pipe
    Fused,
    /// The standard operations of the candle library, which are slow and serve as a reference
    Portable,
}

impl Hardware {
    /// Returns the arguments in the form that the library takes.
    pub fn options(&self) -> Result<HardwareOptions> {
        Ok(HardwareOptions {
            device: self.place.choice()?,
            threads: self.threads,
            engine: match self.engine {
                EngineName::Fused => Engine::Fused,
                EngineName::Portable => Engine::Portable,
            },
            offline: self.offline,
        })
    }

    /// Returns a machine that computes on `device`. A process can call it only once.
    pub fn machine(&self, device: Device) -> Result<Machine> {
        self.options()?.machine(device)
    }
}

const PRECISIONS: &[&str] = &["f32", "bf16", "int8"];

/// The arguments of the commands that run a trained model outside a pipeline.
#[derive(Args)]
pub struct Model {
    /// The model's folder, as `pipe run` prints it or `pipe export` writes it, a Hugging Face folder,
    /// or a pipeline that has run. Repeat it to use an ensemble of several models
    #[arg(long, value_name = "MODEL", required = true)]
    model: Vec<PathBuf>,
    /// The text to put before every source, such as T5's "translate English to German: " [default:
    /// the one that the model was imported with]
    #[arg(long, value_name = "TEXT")]
    prefix: Option<String>,
    /// The model's own code of the source language, if it has language tokens, such as eng_Latn
    #[arg(long, value_name = "CODE")]
    source_language: Option<String>,
    /// The model's own code of the target language, if it has language tokens, such as deu_Latn
    #[arg(long, value_name = "CODE")]
    target_language: Option<String>,
    /// The number format of the matrix multiplications. `bf16` and `int8` can be faster, and are
    /// slightly less exact
    #[arg(long, default_value = "f32", value_parser = one_of::<Precision>(PRECISIONS))]
    precision: Precision,
    #[command(flatten)]
    hardware: Hardware,
}

impl Model {
    /// Opens the folder of the first model.
    pub fn folder(&self, places: &Places) -> Result<ModelFolder> {
        let folder = model_folder(&self.model[0], || places.store())?;
        ModelFolder::open_with(&folder, &self.prompt())
    }

    fn prompt(&self) -> Prompt {
        Prompt {
            prefix: self.prefix.clone(),
            source_language: self.source_language.clone(),
            target_language: self.target_language.clone(),
        }
    }

    /// Loads the models, and returns them with the number of threads that they run on.
    pub fn open(&self, places: &Places) -> Result<(Translator, usize)> {
        let mut folders = Vec::new();
        for name in &self.model {
            folders.push(model_folder(name, || places.store())?);
        }
        let device = self.hardware.place.device()?;
        let machine = self.hardware.machine(device)?;
        let runtime = Runtime::new(&machine, Some(self.precision), &screen::Warnings)?;
        let translator = Translator::open(&folders, &self.prompt(), &runtime)?;
        Ok((translator, machine.threads))
    }
}
