//! The tokens that a model reads besides a sentence: a prefix, and the languages.

use std::iter::once;

use pipe_messages::{Error, Result, words};
use pipe_text::Subwords;
use serde::Serialize;

use crate::Config;
use crate::hugging_face::{M2M_100_MODEL, MARIAN_MODELS};

/// What tells a pretrained model which translation is wanted.
#[derive(Clone, Default, Serialize)]
pub struct Prompt {
    /// The text that is put before every source.
    pub prefix: Option<String>,
    /// The model's own code of the source language.
    pub source_language: Option<String>,
    /// The model's own code of the target language.
    pub target_language: Option<String>,
}

impl Prompt {
    /// Returns whether it changes nothing.
    pub fn is_empty(&self) -> bool {
        self.prefix.is_none() && self.source_language.is_none() && self.target_language.is_none()
    }

    /// Puts its tokens into the `config`, each in the place of one that is there.
    pub(crate) fn apply(&self, config: &mut Config, subwords: &Subwords) -> Result<()> {
        if let Some(prefix) = &self.prefix {
            // The source's first subword brings its own space.
            config.prefix_ids = subwords.encode(prefix.trim_end())?;
        }
        let languages = language_tokens(subwords);
        if let Some(code) = &self.source_language {
            let id = find_language(&languages, code, Side::Source)?.id;
            if config.source_end_ids.is_empty() {
                config.source_start_ids = vec![id];
            } else {
                config.source_end_ids = vec![id];
            }
        }
        if let Some(code) = &self.target_language {
            let language = find_language(&languages, code, Side::Target)?;
            if language.is_prefix {
                let is_language = |id: &u32| languages.iter().any(|other| other.id == *id);
                config.prefix_ids.retain(|id| !is_language(id));
                config.prefix_ids.insert(0, language.id);
            } else if config.forced_ids.is_empty() && !config.source_end_ids.is_empty() {
                config.bos_id = language.id;
            } else {
                config.forced_ids = vec![language.id];
            }
        }
        config.check().map_err(|error| {
            let tokens = error.path.join(".");
            Error::usage(format!(
                "the prefix or a language does not fit: {tokens} {}",
                error.problem
            ))
        })
    }
}

/// A token that names a language.
pub(crate) struct LanguageToken {
    pub code: String,
    pub id: u32,
    /// Whether it names the target language at the start of a source, as OPUS-MT's do.
    pub is_prefix: bool,
}

/// Returns the tokens that are written as `__de__`, `>>deu<<`, `de_DE` or `deu_Latn`.
pub(crate) fn language_tokens(subwords: &Subwords) -> Vec<LanguageToken> {
    let mut languages = Vec::new();
    for id in 0..subwords.size() as u32 {
        let token = subwords.token(id).unwrap_or_default();
        if let Some(code) = language_code(&token) {
            languages.push(LanguageToken {
                code: code.to_owned(),
                id,
                is_prefix: token.starts_with(">>"),
            });
        }
    }
    languages
}

fn language_code(token: &str) -> Option<&str> {
    let enclosed = |left: &str, right: &str| token.strip_prefix(left)?.strip_suffix(right);
    if let Some(code) = enclosed(">>", "<<").or_else(|| enclosed("__", "__")) {
        return code
            .starts_with(|first: char| first.is_ascii_lowercase())
            .then_some(code);
    }
    let (language, variety) = token.split_once('_')?;
    let is_code = (2..=3).contains(&language.len())
        && language.bytes().all(|letter| letter.is_ascii_lowercase())
        && (2..=4).contains(&variety.len())
        && variety.starts_with(|first: char| first.is_ascii_uppercase());
    is_code.then_some(token)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Source,
    Target,
}

fn find_language<'a>(
    languages: &'a [LanguageToken],
    wanted: &str,
    side: Side,
) -> Result<&'a LanguageToken> {
    let code = language_code(wanted).unwrap_or(wanted);
    let suits_side = |language: &&LanguageToken| side == Side::Target || !language.is_prefix;
    let candidates = languages.iter().filter(suits_side);
    if let Some(found) = candidates.clone().find(|language| language.code == code) {
        return Ok(found);
    }
    let side = if side == Side::Source {
        "source"
    } else {
        "target"
    };
    let codes: Vec<&str> = candidates.map(|language| language.code.as_str()).collect();
    if codes.is_empty() {
        let problem = format!("this model takes no {side} language");
        return Err(Error::usage(problem).remedy("leave it out; a T5 model takes a prefix"));
    }
    let problem = format!(
        "this model has no {side} language `{}`",
        words::printable(wanted)
    );
    Err(Error::usage(problem).remedy(words::suggest(code, codes)))
}

/// The tokens around a model's sentences, spelled out for a program other than pipe.
pub struct Framing {
    /// The prefix as text, with a space at its end if it is not empty.
    pub prefix: String,
    /// All tokens before a source, with those of the prefix.
    pub before_source: Vec<String>,
    /// All tokens after a source, from its EOS on.
    pub after_source: Vec<String>,
    /// The tokens that every translation starts with.
    pub forced: Vec<String>,
    /// The name of the exported SentencePiece model that cuts sources, if the tokenizer has one.
    pub sentence_piece_file: Option<&'static str>,
}

impl Config {
    /// Returns what the encoder reads for a source.
    pub(crate) fn framed_source<'a>(&'a self, ids: &'a [u32]) -> impl Iterator<Item = u32> {
        let before = self.source_start_ids.iter().chain(&self.prefix_ids);
        let after = once(&self.eos_id).chain(&self.source_end_ids);
        before.chain(ids).chain(after).copied()
    }

    /// Returns the last token that the decoder reads before it is free to choose.
    pub(crate) fn last_start_id(&self) -> u32 {
        *self.forced_ids.last().unwrap_or(&self.bos_id)
    }

    /// Returns the tokens that the decoder reads before [`Self::last_start_id`].
    pub(crate) fn ids_before_last_start(&self) -> Vec<u32> {
        let all = once(&self.bos_id).chain(&self.forced_ids);
        all.take(self.forced_ids.len()).copied().collect()
    }

    /// Returns the ids that no translation may hold.
    pub(crate) fn banned_ids(&self) -> Vec<u32> {
        let mut banned = vec![self.pad_id, self.bos_id];
        banned.dedup();
        // Some models start the decoder with the token that ends a sentence.
        banned.retain(|id| *id != self.eos_id);
        banned
    }

    /// Returns those ids and the ones beyond the tokenizer, for a program that must be told both.
    pub(crate) fn unwritten_ids(&self, subwords: &Subwords) -> Vec<u32> {
        let mut ids = self.banned_ids();
        ids.retain(|id| !self.forced_ids.contains(id));
        ids.extend(subwords.size() as u32..self.vocab_size as u32);
        ids
    }

    /// Returns whether its special tokens are those of our own tokenizers, and a source only gets EOS.
    pub fn has_own_tokens(&self) -> bool {
        let base = Self::base();
        [self.pad_id, self.bos_id] == [base.pad_id, base.bos_id]
            && self.framed_source(&[]).eq([base.eos_id])
    }

    /// Spells out the tokens around a sentence.
    pub fn framing(&self, subwords: &Subwords) -> Result<Framing> {
        let spelled = |parts: &[&[u32]]| -> Vec<String> {
            let ids = parts.concat().into_iter();
            ids.filter_map(|id| subwords.token(id)).collect()
        };
        let mut prefix = subwords.decode(&self.prefix_ids)?;
        if !prefix.is_empty() {
            prefix.push(' ');
        }
        Ok(Framing {
            prefix,
            before_source: spelled(&[&self.source_start_ids, &self.prefix_ids]),
            after_source: spelled(&[&[self.eos_id], &self.source_end_ids]),
            forced: spelled(&[&self.forced_ids]),
            sentence_piece_file: match subwords.sentence_piece_models() {
                0 => None,
                1 => Some(M2M_100_MODEL),
                _ => Some(MARIAN_MODELS[0]),
            },
        })
    }
}
