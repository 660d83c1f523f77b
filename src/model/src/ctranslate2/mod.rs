//! Exports a model as a folder that CTranslate2 reads.

mod model_file;
mod variables;

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use pipe_messages::{Error, OnPath, Result};
use pipe_text::Subwords;
use serde_json::{Value, json};

use crate::config::write_json;
use crate::hugging_face::write_tokenizer;
use crate::layout::Layout;
use crate::{Config, ModelFolder, Shortlist};

impl ModelFolder {
    /// Writes the model into the folder `output` in CTranslate2's format, together with its
    /// tokenizer.
    pub fn write_ctranslate2(&self, output: &Path) -> Result<()> {
        let layout = Layout::new(&self.config);
        let subwords = self.subwords()?;
        check_exportable(&self.config, &subwords)?;

        let variables = variables::convert(
            &self.config,
            &subwords,
            &layout,
            &self.all_weights(&layout)?,
        );
        let aliases = variables::aliases(&self.config);
        let path = output.join("model.bin");
        let mut file = BufWriter::new(File::create(&path).writing(&path)?);
        model_file::write(&mut file, &variables, &aliases).writing(&path)?;
        drop(file);

        write_config_and_vocabulary(&self.config, &subwords, output)?;
        if self.config.has_own_tokens() {
            return self.copy_file(Subwords::FILE, output);
        }
        write_tokenizer(self, &subwords, output)
    }
}

impl Shortlist {
    /// Writes the shortlist into the folder `output` as a vocabulary map, for `use_vmap=True`.
    ///
    /// Each line has a source token, a tab, and its translations. The frequent tokens have no source.
    pub fn write_ctranslate2(&self, subwords: &Subwords, output: &Path) -> Result<()> {
        let joined = |ids: &[u32]| {
            let tokens: Vec<String> = ids.iter().filter_map(|id| subwords.token(*id)).collect();
            tokens.join(" ")
        };
        let mut text = format!("\t{}\n", joined(self.frequent()));
        for id in 0..subwords.size() as u32 {
            let source = joined(&[id]);
            // The format cannot hold a token with a space, a tab or a line break.
            if !source.is_empty() && !source.contains([' ', '\t', '\n', '\r']) {
                let with_itself = [&[id], self.translations_of(id)].concat();
                text += &format!("{source}\t{}\n", joined(&with_itself));
            }
        }
        let path = output.join("vmap.txt");
        fs::write(&path, text).writing(&path)
    }
}

fn check_exportable(config: &Config, subwords: &Subwords) -> Result<()> {
    let heads = config.attention_heads();
    let obstacle = if heads.d_k != heads.d_v {
        "a `d_k` that differs from `d_v`"
    } else if subwords.tree_symbols().is_some() {
        "a parser, whose search keeps trees well-formed"
    } else {
        return Ok(());
    };
    let problem = format!("CTranslate2's format cannot hold {obstacle}");
    Err(Error::usage(problem).remedy("use --format pipe"))
}

fn write_config_and_vocabulary(config: &Config, subwords: &Subwords, output: &Path) -> Result<()> {
    // The model may have more ids than the tokenizer, and CTranslate2 needs a token for each.
    let token = |id: u32| {
        subwords
            .token(id)
            .unwrap_or_else(|| format!("<unused {id}>"))
    };
    let settings = json!({
        "add_source_bos": false,
        // An imported tokenizer adds it, as it does for CTranslate2's own converter.
        "add_source_eos": config.has_own_tokens(),
        "layer_norm_epsilon": config.epsilon(),
        "bos_token": token(config.bos_id),
        "decoder_start_token": token(config.bos_id),
        "eos_token": token(config.eos_id),
        "unk_token": token(subwords.id("<unk>").unwrap_or(config.pad_id)),
    });
    let vocabulary: Value = (0..config.vocab_size as u32).map(token).collect();
    for (name, content) in [
        ("config.json", settings),
        ("shared_vocabulary.json", vocabulary),
    ] {
        write_json(&output.join(name), &content)?;
    }
    Ok(())
}
