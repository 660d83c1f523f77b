//! Translates paragraphs and files, and keeps all that is not text.
//!
//! 1. A reader (`plain_text`, `html` or `xliff`) cuts a file into a [`Document`]: *segments* to
//!    translate, and markup between them that is copied.
//! 2. `bare_text` takes the tags out of a segment, and `paragraph` splits it into sentences. In each, `sentence`
//!    puts a *stand-in*, such as `X`, where a placeholder was.
//! 3. [`DocumentTranslator`] translates the sentences, and forces the stand-ins and the glossary's
//!    terms into them.
//! 4. `rendering` swaps the placeholders back, and writes the tags where `placement` puts them.
//!
//! So the model never writes a tag or a placeholder, and cannot lose one.

mod alphabet;
mod bare_text;
mod document;
mod glossary;
mod html;
mod nesting;
mod paragraph;
mod placement;
mod plain_text;
mod protected;
mod rendering;
mod sentence;
mod splitting;
mod subscripts;
mod translator;
mod words;
mod xliff;
mod xml_tree;

pub use document::Document;
pub use glossary::Glossary;
pub use sentence::{Sentence, TranslatedSentence};
pub use splitting::has_several_sentences;
pub use translator::{DocumentTranslator, PreparedDocument};
