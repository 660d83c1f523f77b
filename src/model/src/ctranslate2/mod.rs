//! Exports a model as a folder that CTranslate2 reads.

mod model_file;
mod variables;
mod vocabulary;

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use pipe_messages::{Error, OnPath, Result};
use pipe_text::Subwords;

use crate::hugging_face::write_tokenizer;
use crate::layout::Layout;
use crate::{Config, ModelFolder, Shortlist};

pub use vocabulary::Ctranslate2Vocabulary;

impl ModelFolder {
    /// Writes the model into the folder `output` in CTranslate2's format, together with its
    /// tokenizer and any shortlist.
    pub fn write_ctranslate2(&self, output: &Path, shortlist: Option<&Shortlist>) -> Result<()> {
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

        let vocabulary = Ctranslate2Vocabulary::new(&self.config, &subwords, shortlist.is_some());
        vocabulary.write(output)?;
        if let Some(shortlist) = shortlist {
            vocabulary.write_map(shortlist, output)?;
        }
        if self.config.has_own_tokens() {
            return self.copy_file(Subwords::FILE, output);
        }
        write_tokenizer(self, &subwords, output)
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
