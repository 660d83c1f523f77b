//! The formats that a model can be exported in.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::{ModelFolder, Search, Shortlist};

/// The program that an exported model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// A model folder, for `pipe translate` and for fine-tuning.
    Pipe,
    /// A CTranslate2 model, with the tokenizer beside it.
    Ctranslate2,
    /// A folder for Hugging Face's `transformers`.
    Transformers,
}

impl ExportFormat {
    /// Writes the model's files into `folder`.
    pub(super) fn write_model(
        self,
        model: &ModelFolder,
        search: &Search,
        folder: &Path,
    ) -> Result<()> {
        match self {
            Self::Pipe => {
                for file in ModelFolder::FILES {
                    model.copy_file(file, folder)?;
                }
                Ok(())
            }
            Self::Ctranslate2 => model.write_ctranslate2(folder),
            Self::Transformers => model.write_transformers(folder, search),
        }
    }

    /// Writes the shortlist in the file `path` into `folder`, after checking that it fits the model.
    pub(super) fn write_shortlist(
        self,
        path: &Path,
        model: &ModelFolder,
        folder: &Path,
    ) -> Result<()> {
        let subwords = model.subwords()?;
        let shortlist = Shortlist::read(path, &subwords)?;
        match self {
            Self::Pipe => shortlist.write(&folder.join(Shortlist::FILE)),
            Self::Ctranslate2 => shortlist.write_ctranslate2(&subwords, folder),
            // `transformers` has no shortlists.
            Self::Transformers => Ok(()),
        }
    }
}
