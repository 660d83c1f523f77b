//! Arguments that several commands share.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Args;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use pipe_app::{CATALOGUE, StepChoice};
use pipe_messages::Result;
use pipe_remote::Remote;
use pipe_runner::{Family, Pipeline};
use pipe_store::Store;
use pipe_text::{Evalb, Metric, Scorer, Tokenize};
use serde::de::DeserializeOwned;

use crate::screen;

/// Parses one of `names` in the way that a pipeline's setting of the same type is parsed.
pub fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

/// Parses a number of threads or steps.
pub fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1024)
}

/// Parses a seed, which can be as large as an integer in a pipeline file.
pub fn seed() -> RangedU64ValueParser<u64> {
    RangedU64ValueParser::new().range(..=i64::MAX as u64)
}

/// The folders that every command can be pointed to.
#[derive(Args)]
pub struct Places {
    /// The folder in which the results of all steps are kept [env: PIPE_STORE] [default: artifacts]
    #[arg(long, global = true, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Look for each file in this folder and its subfolders before downloading it
    /// [env: PIPE_MIRROR]
    #[arg(long, global = true, value_name = "DIR")]
    mirror: Option<PathBuf>,
}

impl Places {
    /// Opens the store, which need not exist yet.
    pub fn store(&self) -> Result<Store> {
        let named = self.named_store();
        Store::open(named.as_deref().unwrap_or(Path::new("artifacts")))
    }

    /// Returns the store's folder if the flag or the variable names one.
    pub fn named_store(&self) -> Option<PathBuf> {
        self.store.clone().or_else(|| path_variable("PIPE_STORE"))
    }

    /// Opens the store for a command that has nothing to say about one that does not exist.
    pub fn existing_store(&self) -> Result<Store> {
        let store = self.store()?;
        store.require_existing()?;
        Ok(store)
    }

    /// Returns the folder that is searched before the network, if there is one.
    pub fn mirror(&self) -> Option<PathBuf> {
        self.mirror.clone().or_else(|| path_variable("PIPE_MIRROR"))
    }
}

/// Reads an environment variable. An empty one counts as unset.
fn path_variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name)?;
    (!value.is_empty()).then(|| value.into())
}

/// Names a pipeline, and changes to its settings.
#[derive(Debug, Args)]
pub struct Which {
    /// The pipeline: a name from `pipe list`, the path of a .toml file, an id from `pipe runs`, or
    /// the name of a pin. PIPELINE:VARIANT names one of its variants
    pub pipeline: String,
    /// Change one of the pipeline's settings, as in `--set train.updates=500`. VALUE is read as
    /// TOML, or else as text. Repeat it for several settings
    #[arg(long = "set", value_name = "STEP.KEY=VALUE")]
    pub overrides: Vec<String>,
    /// Use the pipeline's smoke test, a quick trial with little data and a small model. Its results
    /// are kept apart from the real ones
    #[arg(long)]
    smoke: bool,
}

impl Which {
    /// Loads the pipeline with all its variants.
    pub fn load(&self, store: &Store) -> Result<Family> {
        let mut family = CATALOGUE.load(&self.pipeline, &self.overrides, store)?;
        family.smoke = self.smoke;
        Ok(family)
    }
}

/// Chooses any number of a pipeline's variants and seeds.
#[derive(Debug, Args)]
pub struct Members {
    /// Use only these of the pipeline's variants, separated by commas. `base` is the pipeline
    /// itself [default: all]
    #[arg(long = "variant", value_name = "NAME", value_delimiter = ',')]
    variants: Vec<String>,
    /// Repeat the training with each of these random seeds [default: the pipeline's seed]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = seed())]
    seeds: Vec<u64>,
    /// Try each of these values of a setting, as in `--sweep train.dropout=0.1,0.3`. Repeat it for a
    /// grid, every point of which is a variant
    #[arg(long = "sweep", value_name = "STEP.KEY=V1,V2")]
    sweeps: Vec<String>,
}

impl Members {
    /// Returns a pipeline for each chosen variant and seed. There is at least one.
    pub fn of(&self, family: &mut Family) -> Result<Vec<Pipeline>> {
        for sweep in &self.sweeps {
            family.add_sweep(sweep)?;
        }
        family.members(&self.variants, &self.seeds)
    }

    /// Works like [`Self::of`], but unless the user chose any, also has the points of earlier sweeps.
    pub fn with_points_tried(&self, family: &mut Family, store: &Store) -> Result<Vec<Pipeline>> {
        let mut members = self.of(family)?;
        if self.variants.is_empty() && self.sweeps.is_empty() && family.chosen().is_none() {
            members = family.members(&family.names_with_points(store)?, &self.seeds)?;
        }
        Ok(members)
    }
}

/// The argument `--remote`.
#[derive(Args)]
pub struct RemoteArgument {
    /// Take the results that the store lacks from this folder or s3://BUCKET/PREFIX, which
    /// `pipe push` has filled [env: PIPE_REMOTE]
    #[arg(long, value_name = "REMOTE")]
    remote: Option<String>,
}

impl RemoteArgument {
    /// Opens the remote, if one is named and can be reached. An empty name stands for none.
    pub fn open(&self, offline: bool, stop: &Arc<AtomicBool>) -> Result<Option<Remote>> {
        let name = self.remote.clone().or_else(|| env::var("PIPE_REMOTE").ok());
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return Ok(None);
        };
        if offline && Remote::needs_network(&name) {
            screen::warning(format_args!("--offline leaves out the remote {name}"));
            return Ok(None);
        }
        Remote::open(&name, Arc::clone(stop)).map(Some)
    }
}

/// Chooses one of a pipeline's variants and seeds.
#[derive(Args)]
pub struct Member {
    /// Use this variant of the pipeline. `base` is the pipeline itself [default: base]
    #[arg(long, value_name = "NAME")]
    pub variant: Option<String>,
    /// Use the training with this seed, one of those given to `pipe run --seeds`
    /// [default: the pipeline's seed]
    #[arg(long, value_name = "N", value_parser = seed())]
    pub seed: Option<u64>,
}

impl Member {
    /// Returns the pipeline of the chosen variant and seed.
    pub fn of(&self, family: &Family) -> Result<Pipeline> {
        family.one_member(self.variant.as_deref(), self.seed)
    }
}

/// Chooses some of a pipeline's steps.
#[derive(Debug, Args)]
pub struct Steps {
    /// Go no further than this step: take only it and the steps that it needs
    #[arg(long, value_name = "STEP", conflicts_with = "only")]
    until: Vec<String>,
    /// Take this step alone. The steps that it needs must be cached already
    #[arg(long, value_name = "STEP")]
    only: Vec<String>,
    /// Run this step again even if it is cached. Later steps run again only if its output changes
    #[arg(long, value_name = "STEP")]
    force: Vec<String>,
}

impl Steps {
    /// Returns the choice in the form that the library takes.
    pub fn choice(&self) -> StepChoice {
        StepChoice {
            until: self.until.clone(),
            only: self.only.clone(),
            force: self.force.clone(),
        }
    }
}

const METRICS: &[&str] = &["bleu", "bleu-paper", "chrf", "chrf++", "ter", "brackets"];
const TOKENIZERS: &[&str] = &["13a", "intl", "zh", "char", "none"];

/// Says how to score files. A pipeline has the same choices as settings of its `score` step.
#[derive(Args)]
pub struct Scoring {
    /// The metric to compute. Repeat it for several [default: bleu, or those of the first pipeline
    /// that is compared]
    #[arg(long = "metric", value_name = "METRIC", value_parser = one_of::<Metric>(METRICS))]
    pub metrics: Vec<Metric>,
    /// The sacreBLEU tokenizer with which `bleu` splits the sentences of files into words
    #[arg(long, default_value = "13a", value_parser = one_of::<Tokenize>(TOKENIZERS))]
    tokenize: Tokenize,
    /// Ignore upper and lower case when scoring files
    #[arg(long)]
    lowercase: bool,
    /// The language of the files, such as `de`. Only `bleu-paper` needs it
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// The EVALB parameter file with which `brackets` scores parse trees
    /// [default: the parameters of COLLINS.prm]
    #[arg(long, value_name = "FILE")]
    evalb_params: Option<PathBuf>,
}

impl Scoring {
    /// Says whether the user gave none of the options that apply only to files.
    pub fn is_default(&self) -> bool {
        self.tokenize == Tokenize::default()
            && !self.lowercase
            && self.language.is_none()
            && self.evalb_params.is_none()
    }

    /// Returns a scorer with these options.
    pub fn scorer(&self) -> Result<Scorer> {
        let evalb = match &self.evalb_params {
            Some(path) => {
                let lines = pipe_formats::read_all(path)?;
                Evalb::parse(&lines, &path.display().to_string())?
            }
            None => Evalb::default(),
        };
        Ok(Scorer {
            tokenize: self.tokenize,
            lowercase: self.lowercase,
            language: self.language.clone(),
            evalb,
        })
    }
}
