//! Translates documents in three phases, so that a server can batch the sentences of many.

use std::collections::BTreeMap;

use pipe_messages::{Error, Result};
use pipe_model::{LineWithTerms, Search, Translation, Translator};

use crate::alphabet::Alphabet;
use crate::document::{Document, Part, Syntax};
use crate::glossary::Glossary;
use crate::paragraph::{Paragraph, Preparation};
use crate::rendering::render;
use crate::sentence::{Sentence, TranslatedSentence};

/// A model with all that it needs to translate documents.
pub struct DocumentTranslator {
    translator: Translator,
    search: Search,
    glossary: Glossary,
    alphabet: Alphabet,
    /// The code of the language whose rules split sentences.
    language: String,
}

/// A document that waits for the translations of its sentences.
pub struct PreparedDocument {
    parts: Vec<PreparedPart>,
    syntax: Syntax,
    sentences: Vec<Sentence>,
}

enum PreparedPart {
    Copied(String),
    Paragraph(Paragraph),
}

impl DocumentTranslator {
    /// Fails if the model is a parser. Without a source `language`, English rules split sentences.
    pub fn new(
        translator: Translator,
        search: Search,
        glossary: Glossary,
        language: Option<&str>,
    ) -> Result<Self> {
        if translator.is_parser() {
            let error = Error::usage("this model is a parser, and translates no documents");
            return Err(error.remedy("give `pipe translate` one sentence a line, on stdin"));
        }
        Ok(Self {
            translator,
            search,
            glossary,
            alphabet: Alphabet::default(),
            language: language.unwrap_or("en").to_owned(),
        })
    }

    /// Finds a document's sentences.
    pub fn prepare(&self, document: Document) -> Result<PreparedDocument> {
        let preparation = Preparation {
            syntax: document.syntax,
            language: &self.language,
            glossary: &self.glossary,
            translator: &self.translator,
            alphabet: &self.alphabet,
        };
        let mut prepared = PreparedDocument {
            parts: Vec::new(),
            syntax: document.syntax,
            sentences: Vec::new(),
        };
        for part in document.parts {
            let mut segment = match part {
                Part::Segment(segment) => segment,
                Part::Copied(text) => {
                    prepared.parts.push(PreparedPart::Copied(text));
                    continue;
                }
            };
            let original = std::mem::take(&mut segment.original);
            let (paragraph, sentences) = Paragraph::new(segment, preparation)?;
            prepared.parts.push(if sentences.is_empty() {
                PreparedPart::Copied(original)
            } else {
                PreparedPart::Paragraph(paragraph)
            });
            prepared.sentences.extend(sentences);
        }
        Ok(prepared)
    }

    /// Translates sentences of any documents together.
    pub fn translate(&self, sentences: &[&Sentence]) -> Result<Vec<TranslatedSentence>> {
        let inputs: Vec<String> = sentences.iter().map(|sentence| sentence.input()).collect();
        let inputs: Vec<&str> = inputs.iter().map(String::as_str).collect();
        let free = self.translator.translate(&inputs, &self.search)?;

        // Most translations meet their requirements anyway, and only the others need the slower search.
        let mut second_tries = Vec::new();
        for (sentence, translation) in sentences.iter().zip(&free) {
            second_tries.push(sentence.second_try(&translation.text));
        }
        let mut requests = Vec::new();
        for sentence in second_tries.iter().flatten() {
            requests.push(LineWithTerms {
                line: sentence.input(),
                terms: sentence.required(),
            });
        }
        let mut constrained = self
            .translator
            .translate_with_terms(&requests, &self.search)?
            .into_iter();

        let mut translated = Vec::new();
        for ((sentence, translation), second_try) in sentences.iter().zip(free).zip(&second_tries) {
            translated.push(match second_try {
                Some(second) => {
                    self.finish(second, constrained.next().expect("each has a translation"))?
                }
                None => self.finish(sentence, translation)?,
            });
        }
        Ok(translated)
    }

    /// Adds to a translation what placing the tags needs.
    fn finish(&self, sentence: &Sentence, translation: Translation) -> Result<TranslatedSentence> {
        let mut tokens_before = BTreeMap::new();
        for &position in &sentence.tag_positions {
            let start = sentence.input_before(position);
            tokens_before.insert(position, self.translator.count_source_tokens(&start)?);
        }
        let mut alignment = None;
        if !tokens_before.is_empty() {
            alignment = Some(self.translator.align(&translation)?);
        }
        // The search promises subwords. A tokenizer may still join them with others into a longer word.
        let mut text = translation.text;
        for missing in sentence.missing_in(&text) {
            text = format!("{text} {missing}");
        }
        Ok(TranslatedSentence {
            text,
            requirements: sentence.requirements.clone(),
            alignment,
            tokens_before,
            reached_length_cap: translation.reached_length_cap,
        })
    }
}

impl PreparedDocument {
    /// Returns the sentences to translate.
    pub fn sentences(&self) -> &[Sentence] {
        &self.sentences
    }

    /// Returns the translated document, given a translation for each of its sentences.
    pub fn assemble(&self, translations: &[TranslatedSentence]) -> String {
        assert_eq!(translations.len(), self.sentences.len());
        let mut output = String::new();
        let mut first = 0;
        for part in &self.parts {
            match part {
                PreparedPart::Copied(text) => output += text,
                PreparedPart::Paragraph(paragraph) => {
                    let own = first..first + paragraph.sentence_spans.len();
                    first = own.end;
                    output += &render(paragraph, &translations[own], self.syntax);
                }
            }
        }
        output
    }
}
