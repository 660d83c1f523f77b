//! Arguments that say which hardware computes, and which model it runs.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pipe_app::hardware::{DeviceChoice, HardwareOptions};
use pipe_app::{LanguagePair, NamedModel};
use pipe_formats::Language;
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
    #[command(flatten)]
    pub loading: Loading,
}

/// The arguments that say how a model is loaded.
#[derive(Args)]
pub struct Loading {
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
    /// Finds each model's folder.
    pub fn find(&self, places: &Places) -> Result<Vec<NamedModel>> {
        let find_one = |name: &PathBuf| NamedModel::find(name, || places.store());
        self.model.iter().map(find_one).collect()
    }

    /// Loads the models as an ensemble, and returns it with the number of threads that it runs on.
    pub fn open(&self, places: &Places) -> Result<(Translator, usize)> {
        let models = self.find(places)?;
        let runtime = self.loading.runtime()?;
        Ok((self.loading.open(&models, &runtime)?, runtime.threads))
    }
}

impl Loading {
    fn prompt(&self) -> Prompt {
        Prompt {
            prefix: self.prefix.clone(),
            source_language: self.source_language.clone(),
            target_language: self.target_language.clone(),
        }
    }

    /// Returns a model's languages, if they are known. Those of the flags come before its own.
    pub fn languages_of(&self, model: &NamedModel) -> Option<LanguagePair> {
        let (Some(source), Some(target)) = (&self.source_language, &self.target_language) else {
            return model.languages.clone();
        };
        let [source, target] =
            [source, target].map(|code| Language::new(code).short_code().to_owned());
        Some(LanguagePair { source, target })
    }

    /// Opens a model's folder, without reading its weights.
    pub fn folder(&self, model: &NamedModel) -> Result<ModelFolder> {
        ModelFolder::open_with(&model.folder, &self.prompt())
    }

    /// Returns what computes on the chosen device. A process can call it only once.
    pub fn runtime(&self) -> Result<Runtime> {
        let machine = self.hardware.machine(self.hardware.place.device()?)?;
        Runtime::new(&machine, Some(self.precision), &screen::Warnings)
    }

    /// Loads one model, or several as an ensemble.
    pub fn open(&self, models: &[NamedModel], runtime: &Runtime) -> Result<Translator> {
        let folders: Vec<&PathBuf> = models.iter().map(|model| &model.folder).collect();
        Translator::open(&folders, &self.prompt(), runtime)
    }
}
