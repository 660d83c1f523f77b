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
    /// Writes the model's files into `folder`. `transformers` has no shortlists.
    pub(super) fn write_model(
        self,
        model: &ModelFolder,
        search: &Search,
        shortlist: Option<&Shortlist>,
        folder: &Path,
    ) -> Result<()> {
        match self {
            Self::Pipe => {
                for file in ModelFolder::FILES {
                    model.copy_file(file, folder)?;
                }
                match shortlist {
                    Some(shortlist) => shortlist.write(&folder.join(Shortlist::FILE)),
                    None => Ok(()),
                }
            }
            Self::Ctranslate2 => model.write_ctranslate2(folder, shortlist),
            Self::Transformers => model.write_transformers(folder, search),
        }
    }
}
