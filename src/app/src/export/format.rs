//! The formats that a model can be exported in.

use std::path::Path;

use pipe_messages::Result;
use pipe_model::{ModelFolder, Shortlist};

const PIPE_USAGE: &str = "```sh\npipe translate --model . < source.txt\n```";
const CTRANSLATE2_USAGE: &str = r#"```python
import ctranslate2, tokenizers

tokenizer, translator = tokenizers.Tokenizer.from_file("tokenizer.json"), ctranslate2.Translator(".")
[found] = translator.translate_batch([tokenizer.encode("A dog runs.").tokens], beam_size=4)
print(tokenizer.decode([tokenizer.token_to_id(token) for token in found.hypotheses[0]]))
```

The model adds the source's end token itself."#;

/// The program that an exported model is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportFormat {
    /// A model folder, for `pipe translate` and for fine-tuning.
    Pipe,
    /// A CTranslate2 model, with the tokenizer beside it.
    Ctranslate2,
}

impl ExportFormat {
    /// Writes the model's files into `folder`.
    pub(super) fn write_model(self, model: &ModelFolder, folder: &Path) -> Result<()> {
        match self {
            Self::Pipe => {
                for file in ModelFolder::FILES {
                    model.copy_file(file, folder)?;
                }
                Ok(())
            }
            Self::Ctranslate2 => model.write_ctranslate2(folder),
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
        }
    }

    /// Returns the sentence that says how to translate with the model's shortlist.
    pub(super) fn shortlist_usage(self) -> &'static str {
        match self {
            Self::Pipe => "The model has a shortlist, which `--shortlist` uses.",
            Self::Ctranslate2 => "The model has a shortlist, which `use_vmap=True` uses.",
        }
    }

    /// Returns the Markdown that shows how to translate with such a model.
    pub(super) fn usage(self) -> &'static str {
        match self {
            Self::Pipe => PIPE_USAGE,
            Self::Ctranslate2 => CTRANSLATE2_USAGE,
        }
    }
}
