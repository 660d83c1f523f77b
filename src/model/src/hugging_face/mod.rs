//! Reads and writes the model folders of Hugging Face's `transformers`.
//!
//! Each kind of model is a file in `families`, which maps its config and its tensors' names to ours.

mod export;
mod export_tokenizer;
mod families;
mod finder;
mod folder;
mod languages;
mod tokenizer;
mod weights;

pub(crate) use export_tokenizer::write_tokenizer;
pub(crate) use folder::Imported;
pub use folder::{HuggingFaceFolder, PromptChoices};
pub(crate) use tokenizer::{M2M_100_MODEL, MARIAN_MODELS};
