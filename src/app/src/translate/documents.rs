//! Translates a whole file.

use std::path::Path;

use pipe_documents::{Document, DocumentTranslator, Sentence};
use pipe_formats::{DocumentKind, Language};
use pipe_messages::{Error, Progress, Result, words};

use crate::LanguagePair;

/// How many sentences are sorted by length and translated together.
const SENTENCES_AT_ONCE: usize = 2048;

/// The contents of a file, or of stdin.
pub struct InputDocument<'a> {
    /// What errors call it. Its extension helps to tell its format.
    pub name: &'a Path,
    pub bytes: &'a [u8],
}

/// A translation in the format of its source.
pub struct TranslatedDocument {
    pub text: String,
    /// How many of its sentences were translated.
    pub sentences: usize,
    /// How many of those were cut at the length cap.
    pub cut_sentences: usize,
}

impl InputDocument<'_> {
    /// Reads the document in its format, or refuses that format by name.
    pub fn parse(&self, languages: Option<&LanguagePair>) -> Result<Document> {
        let name = self.name.display();
        let not_utf8 = |cause| {
            Error::usage(format!("it is not UTF-8: {cause}")).remedy("convert it, as with iconv")
        };
        let text = str::from_utf8(self.bytes).map_err(not_utf8);
        let target_language = languages.map(|languages| languages.target.as_str());
        let parsed = match DocumentKind::of(self.name, self.bytes) {
            DocumentKind::Text => text.map(Document::from_text),
            DocumentKind::Html => text.and_then(Document::from_html),
            DocumentKind::Xliff => text.and_then(|xml| Document::from_xliff(xml, target_language)),
            DocumentKind::Other(kind) => {
                let error = Error::usage(format!("{name} is {kind}, which cannot be translated"));
                return Err(error.remedy("give plain text, HTML or XLIFF"));
            }
        };
        parsed.map_err(|error| error.within(name))
    }
}

/// Returns a warning for each language that a document names, and that is not the model's.
pub fn language_warnings(document: &Document, model: &LanguagePair) -> Vec<String> {
    let sides = [["source", &model.source], ["target", &model.target]];
    let mut warnings = Vec::new();
    for ([side, own], named) in sides.into_iter().zip(&document.languages) {
        if let Some(named) = named
            && Language::new(named).short_code() != Language::new(own).short_code()
        {
            let named = words::printable(named);
            warnings.push(format!(
                "the document's {side} language is {named}, but the model's is {own}"
            ));
        }
    }
    warnings
}

/// Translates a document, and counts its sentences to `progress`.
pub fn translate_document(
    translator: &DocumentTranslator,
    document: Document,
    progress: &dyn Progress,
) -> Result<TranslatedDocument> {
    let prepared = translator.prepare(document)?;
    let sentences: Vec<&Sentence> = prepared.sentences().iter().collect();
    let mut translations = Vec::new();
    progress.begin(0, Some(sentences.len() as u64), "sentences");
    for part in sentences.chunks(SENTENCES_AT_ONCE) {
        translations.extend(translator.translate(part)?);
        progress.advance(translations.len() as u64, "");
    }
    Ok(TranslatedDocument {
        text: prepared.assemble(&translations),
        sentences: translations.len(),
        cut_sentences: translations
            .iter()
            .filter(|one| one.reached_length_cap)
            .count(),
    })
}
