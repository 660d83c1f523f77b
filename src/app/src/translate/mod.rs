//! Translates lines as they arrive, or a whole document.

mod documents;
mod glossary;
mod line_windows;
mod lines;

pub use documents::{InputDocument, TranslatedDocument, language_warnings, translate_document};
pub use glossary::read_glossary;
pub use line_windows::LineWindows;
pub use lines::{LineAdviser, TranslatedLine, translate_lines};
