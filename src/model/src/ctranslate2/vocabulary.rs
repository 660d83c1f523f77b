//! Writes the tokens of an exported model: its vocabulary, its special tokens, and its shortlist.

use std::fs;
use std::path::Path;

use pipe_messages::{OnPath, Result};
use pipe_text::Subwords;
use serde_json::{Value, json};

use crate::config::write_json;
use crate::{Config, Shortlist};

/// What a vocabulary map has between its tokens, and so cannot have within one.
const SEPARATORS: [char; 4] = [' ', '\t', '\n', '\r'];

/// The tokens of a model, as CTranslate2 knows them.
pub struct Ctranslate2Vocabulary<'a> {
    config: &'a Config,
    subwords: &'a Subwords,
    /// Whether each token is named by its id, and not by its text.
    pub uses_ids: bool,
}

impl<'a> Ctranslate2Vocabulary<'a> {
    /// Our own subwords keep the space before a word, so with a shortlist they go by their ids.
    pub fn new(config: &'a Config, subwords: &'a Subwords, has_shortlist: bool) -> Self {
        let mut tokens = (0..subwords.size() as u32).filter_map(|id| subwords.token(id));
        let has_spaces = tokens.any(|token| token.contains(' '));
        Self {
            config,
            subwords,
            uses_ids: has_shortlist && has_spaces,
        }
    }

    /// Returns the names of the tokens that every translation starts with.
    pub fn forced_tokens(&self) -> Vec<String> {
        let ids = self.config.forced_ids.iter();
        ids.map(|&id| self.name(id)).collect()
    }

    /// Returns each token that no translation may hold, as a sequence of its own.
    pub fn banned_sequences(&self) -> Vec<[String; 1]> {
        let ids = self.config.banned_ids().into_iter();
        let unforced = ids.filter(|id| !self.config.forced_ids.contains(id));
        unforced.map(|id| [self.name(id)]).collect()
    }

    fn name(&self, id: u32) -> String {
        if self.uses_ids {
            return id.to_string();
        }
        // The model may have more ids than the tokenizer, and CTranslate2 needs a token for each.
        let token = self.subwords.token(id);
        token.unwrap_or_else(|| format!("<unused {id}>"))
    }

    /// Writes the vocabulary, and the config that names its special tokens.
    pub(super) fn write(&self, output: &Path) -> Result<()> {
        let config = self.config;
        let unknown_id = self.subwords.id("<unk>").unwrap_or(config.pad_id);
        let settings = json!({
            "add_source_bos": false,
            // An imported tokenizer adds it, as it does for CTranslate2's own converter.
            "add_source_eos": config.has_own_tokens(),
            "layer_norm_epsilon": config.epsilon(),
            "bos_token": self.name(config.bos_id),
            "decoder_start_token": self.name(config.bos_id),
            "eos_token": self.name(config.eos_id),
            "unk_token": self.name(unknown_id),
        });
        write_json(&output.join("config.json"), &settings)?;
        let names: Value = (0..config.vocab_size as u32)
            .map(|id| self.name(id))
            .collect();
        write_json(&output.join("shared_vocabulary.json"), &names)
    }

    /// Writes a shortlist as a vocabulary map, for `use_vmap=True`.
    ///
    /// Each line has a source token, a tab, and its translations. The frequent tokens have no source.
    pub(super) fn write_map(&self, shortlist: &Shortlist, output: &Path) -> Result<()> {
        let mut text = format!("\t{}\n", self.joined(shortlist.frequent()));
        for id in 0..self.subwords.size() as u32 {
            let source = self.joined(&[id]);
            if !source.is_empty() {
                let with_itself = [&[id], shortlist.translations_of(id)].concat();
                text += &format!("{source}\t{}\n", self.joined(&with_itself));
            }
        }
        let path = output.join("vmap.txt");
        fs::write(&path, text).writing(&path)
    }

    /// Joins the names of those tokens that a vocabulary map can hold.
    fn joined(&self, ids: &[u32]) -> String {
        let mut names: Vec<String> = ids.iter().map(|&id| self.name(id)).collect();
        names.retain(|name| !name.contains(SEPARATORS));
        names.join(" ")
    }
}
