//! `pipe export` copies a trained model out of the store.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use pipe_app::export::{ExportFormat, ExportOptions, export};
use pipe_messages::Result;

use super::options::{Member, Places, Which};
use crate::screen;

/// Copy a trained model out of the store into a folder of its own, with a model card that says how
/// it was made
#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    which: Which,
    /// The folder to write the model to; it must be new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The model to export, as the step that made it or as STEP:OUTPUT, such as `train:best`
    /// [default: the model that the pipeline's `decode` step translates with]
    #[arg(long)]
    step: Option<String>,
    /// The format to write the model in
    #[arg(long, default_value = "pipe")]
    format: Format,
    #[command(flatten)]
    member: Member,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// A model folder, for `pipe translate` and for fine-tuning
    Pipe,
    /// A CTranslate2 model, with the tokenizer beside it
    Ctranslate2,
    /// A Hugging Face folder, for `AutoModelForSeq2SeqLM` and `AutoTokenizer`
    Transformers,
}

impl Export {
    pub fn run(self, places: &Places) -> Result<()> {
        let store = places.existing_store()?;
        let family = self.which.load(&store)?;
        let pipeline = self.member.of(&family)?;
        let options = ExportOptions {
            folder: self.folder,
            model: self.step,
            format: match self.format {
                Format::Pipe => ExportFormat::Pipe,
                Format::Ctranslate2 => ExportFormat::Ctranslate2,
                Format::Transformers => ExportFormat::Transformers,
            },
        };
        export(&pipeline, &store, &options)?;
        screen::data(options.folder.display())
    }
}
