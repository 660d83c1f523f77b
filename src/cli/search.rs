//! The arguments that say how `translate` and `serve` search for a translation.

use std::path::PathBuf;

use clap::Args;
use pipe_app::translate::read_glossary;
use pipe_app::{LanguagePair, NamedModel};
use pipe_documents::{DocumentTranslator, Glossary};
use pipe_formats::Language;
use pipe_messages::{Error, Result};
use pipe_model::{LengthPenalty, Runtime, Search, Stop, Translator};

use super::hardware::Loading;
use super::options::one_of;
use crate::screen;

#[derive(Args)]
pub struct Searching {
    /// How many hypotheses the beam search keeps. A beam of 1 is greedy decoding
    #[arg(long, default_value_t = Search::default().beam)]
    beam: usize,
    /// The exponent of the length penalty. A larger one favours longer translations, and 0 turns
    /// the penalty off
    #[arg(long, default_value_t = Search::default().alpha, allow_negative_numbers = true)]
    alpha: f64,
    /// What a hypothesis's log-probability is divided by: ((5 + length) / 6)^alpha with `gnmt`, or
    /// length^alpha with `power`
    #[arg(long, default_value = "gnmt", value_parser = one_of::<LengthPenalty>(&["gnmt", "power"]))]
    length_penalty: LengthPenalty,
    /// When the search ends: with `exact`, once no unfinished hypothesis can win, and with `beam`,
    /// once BEAM hypotheses have finished [default: exact with the gnmt penalty, beam with power]
    #[arg(long, value_parser = one_of::<Stop>(&["exact", "beam"]))]
    stop: Option<Stop>,
    /// The fewest subwords that a translation may have, counting the end-of-sentence token
    #[arg(long, value_name = "N", default_value_t = Search::default().min_length)]
    min_length: usize,
    /// The most subwords that a translation may have, counting the end-of-sentence token [default:
    /// the source's length + 50, or + 300 for a parser]
    #[arg(long, value_name = "N")]
    max_length: Option<usize>,
    /// Score only the subwords that a shortlist gives each sentence, which is much faster on the
    /// CPU. Alone, it takes the one in the model's folder; `--shortlist=FILE` names another
    #[arg(long, value_name = "FILE", require_equals = true)]
    shortlist: Option<Option<PathBuf>>,
    /// A table of source terms and target terms. Wherever a source term occurs, its target term is in
    /// the translation
    #[arg(long, value_name = "FILE")]
    pub glossary: Option<PathBuf>,
}

impl Searching {
    /// Returns the search that the flags describe, or an error that names the wrong flag.
    pub fn search(&self, n_best: Option<usize>) -> Result<Search> {
        let search = Search {
            beam: self.beam,
            alpha: self.alpha,
            length_penalty: self.length_penalty,
            stop: self.stop,
            min_length: self.min_length,
            max_length: self.max_length,
            n_best,
            ..Search::default()
        };
        search.checked().map_err(|error| {
            let flag = error.path[0].replace('_', "-");
            Error::usage(format!("--{flag} {}", error.problem))
        })
    }

    /// Loads one model or an ensemble, with its shortlist if one is asked for.
    pub fn translator(
        &self,
        models: &[NamedModel],
        loading: &Loading,
        runtime: &Runtime,
    ) -> Result<Translator> {
        let shortlist = match &self.shortlist {
            None => None,
            Some(Some(path)) => Some(path.clone()),
            Some(None) => Some(loading.folder(&models[0])?.shortlist()?),
        };
        let mut translator = loading.open(models, runtime)?;
        if let Some(path) = &shortlist {
            translator.use_shortlist(path)?;
        }
        Ok(translator)
    }

    /// Gives a translator the search and the glossary, so that it can translate documents.
    pub fn for_documents(
        &self,
        translator: Translator,
        languages: Option<&LanguagePair>,
    ) -> Result<DocumentTranslator> {
        let glossary = match &self.glossary {
            Some(path) => read_glossary(path, languages, &screen::Warnings)?,
            None => Glossary::default(),
        };
        let source = languages.map(|languages| Language::new(&languages.source));
        let code = source.as_ref().map(Language::short_code);
        DocumentTranslator::new(translator, self.search(None)?, glossary, code)
    }
}
