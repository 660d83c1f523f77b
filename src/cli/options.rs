//! Arguments that several commands share.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use pipe_app::CATALOGUE;
use pipe_messages::Result;
use pipe_runner::{Family, Pipeline, Selection};
use pipe_store::Store;
use pipe_text::{Evalb, Metric, Scorer, Tokenize};
use serde::de::DeserializeOwned;

/// Parses a flag as a pipeline's setting of the same type is parsed.
pub fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).try_map(|name| serde_json::from_value(name.into()))
}

pub fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1024)
}

#[derive(Args)]
pub struct Places {
    /// The folder that holds results [env: PIPE_STORE] [default: artifacts]
    #[arg(long, global = true, value_name = "DIR")]
    store: Option<PathBuf>,
    /// A folder searched, with its subfolders, before the network [env: PIPE_MIRROR]
    #[arg(long, global = true, value_name = "DIR")]
    mirror: Option<PathBuf>,
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

impl Places {
    pub fn store(&self) -> Result<Store> {
        Store::open(
            &self
                .store
                .clone()
                .or_else(|| variable("PIPE_STORE"))
                .unwrap_or_else(|| "artifacts".into()),
        )
    }

    pub fn mirror(&self) -> Option<PathBuf> {
        self.mirror.clone().or_else(|| variable("PIPE_MIRROR"))
    }
}

#[derive(Debug, Args)]
pub struct Which {
    /// A .toml file, a name in ./pipelines, a built-in name, a pin, or an id from `pipe runs`
    pub pipeline: String,
    /// Override a setting; VALUE is TOML, or else a string
    #[arg(long = "set", value_name = "STEP.KEY=VALUE")]
    pub overrides: Vec<String>,
    /// A trial of every step, on a slice of the data with a small model, under keys of its own
    #[arg(long)]
    smoke: bool,
}

impl Which {
    pub fn load(&self, store: &Store) -> Result<Family> {
        let mut family = CATALOGUE.load(&self.pipeline, &self.overrides, store)?;
        family.smoke = self.smoke;
        Ok(family)
    }
}

/// As large as a pipeline file can write it.
pub fn seed() -> RangedU64ValueParser<u64> {
    RangedU64ValueParser::new().range(..=i64::MAX as u64)
}

#[derive(Debug, Args)]
pub struct Members {
    /// Only these variants; `base` is the pipeline without one [default: all]
    #[arg(long = "variant", value_name = "NAME", value_delimiter = ',')]
    variants: Vec<String>,
    /// One training for each [default: the pipeline's seed]
    #[arg(long, value_name = "N,N", value_delimiter = ',', value_parser = seed())]
    seeds: Vec<u64>,
}

impl Members {
    pub fn of(&self, family: &Family) -> Result<Vec<Pipeline>> {
        family.members(&self.variants, &self.seeds)
    }
}

#[derive(Args)]
pub struct Member {
    /// One of the pipeline's variants [default: base]
    #[arg(long, value_name = "NAME")]
    pub variant: Option<String>,
    /// One of a run's --seeds [default: the pipeline's seed]
    #[arg(long, value_name = "N", value_parser = seed())]
    seed: Option<u64>,
}

impl Member {
    pub fn of(&self, family: &Family) -> Result<Pipeline> {
        family.member(self.variant.as_deref().unwrap_or(family.first()), self.seed)
    }
}

/// For files. A pipeline has the same as settings of its `score` step.
#[derive(Args)]
pub struct Scoring {
    /// Repeat it for several [default: bleu, or the first pipeline's]
    #[arg(long = "metric", value_name = "METRIC", value_parser = one_of::<Metric>(&["bleu", "bleu-paper", "chrf", "brackets"]))]
    pub metrics: Vec<Metric>,
    /// How `bleu` splits the words of files
    #[arg(long, default_value = "13a", value_parser = one_of::<Tokenize>(&["13a", "intl", "char", "none"]))]
    tokenize: Tokenize,
    /// Ignore the case of files
    #[arg(long)]
    lowercase: bool,
    /// The files' language, which `bleu-paper` needs
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// An EVALB parameter file for `brackets` [default: Collins's]
    #[arg(long, value_name = "FILE")]
    evalb_params: Option<PathBuf>,
}

impl Scoring {
    pub fn is_default(&self) -> bool {
        self.tokenize == Tokenize::default()
            && !self.lowercase
            && self.language.is_none()
            && self.evalb_params.is_none()
    }

    pub fn scorer(&self) -> Result<Scorer> {
        let parse = |path: &PathBuf| {
            Evalb::parse(&pipe_formats::read_all(path)?, &path.display().to_string())
        };
        let evalb = self
            .evalb_params
            .as_ref()
            .map(parse)
            .transpose()?
            .unwrap_or_default();
        Ok(Scorer {
            tokenize: self.tokenize,
            lowercase: self.lowercase,
            language: self.language.clone(),
            evalb,
        })
    }
}

#[derive(Debug, Args)]
pub struct Steps {
    /// Only this step and what it needs
    #[arg(long, value_name = "STEP", conflicts_with = "only")]
    until: Vec<String>,
    /// This step alone; what it needs must be cached
    #[arg(long, value_name = "STEP")]
    pub only: Vec<String>,
    /// Run this step although it is cached; later steps rerun only if its output changes
    #[arg(long, value_name = "STEP")]
    force: Vec<String>,
}

impl Steps {
    pub fn selection(&self) -> Selection {
        Selection {
            until: [&self.until[..], &self.only].concat(),
            force: self.force.clone(),
            ..Selection::default()
        }
    }
}
