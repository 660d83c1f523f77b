//! Translates lines that are one sentence each, and says what is wrong with them.

use std::path::Path;

use pipe_documents::has_several_sentences;
use pipe_formats::{DocumentKind, Line};
use pipe_messages::Result;
use pipe_model::{Search, Translation, Translator};
use pipe_text::has_broken_characters;

/// By how many tokens a parser's output may exceed its source, as in section 6.3 of the paper.
const PARSER_EXTRA_LENGTH: usize = 300;

/// One line of the input, with its translation.
pub struct TranslatedLine {
    /// The line's number, counted from 1.
    pub number: u64,
    pub translation: Translation,
    /// What was wrong with the line, each in words that complete "line 7 has …".
    pub problems: Vec<String>,
}

/// Translates some lines together.
pub fn translate_lines(
    translator: &Translator,
    mut search: Search,
    lines: &[Line],
) -> Result<Vec<TranslatedLine>> {
    if translator.is_parser() {
        search.extra_length = PARSER_EXTRA_LENGTH;
    }
    let texts: Vec<&str> = lines.iter().map(|line| line.text.as_str()).collect();
    let translations = translator.translate(&texts, &search)?;

    let mut translated = Vec::new();
    for (line, translation) in lines.iter().zip(translations) {
        let mut problems = Vec::new();
        if !line.intact {
            problems.push("bytes that are not UTF-8; they were replaced".to_owned());
        }
        problems.extend(translation.warning.clone());
        if let Some(name) = translator.hidden_character(&line.text, &translation)? {
            problems.push(format!("{name}, which this model does not normalise"));
        }
        if translation.reached_length_cap {
            let problem = "a translation that was cut at the length cap; see --max-length";
            problems.push(problem.to_owned());
        }
        if has_broken_characters(&translation.text, &line.text) {
            let problem = "a translation with broken UTF-8, which was replaced with U+FFFD";
            problems.push(problem.to_owned());
        }
        translated.push(TranslatedLine {
            number: line.number,
            translation,
            problems,
        });
    }
    Ok(translated)
}

/// Notices, at most once, that the lines of a stream are a document and not sentences.
pub struct LineAdviser {
    language: String,
    has_advised: bool,
}

impl LineAdviser {
    /// Without a source `language`, English rules find the sentences.
    pub fn new(language: Option<&str>) -> Self {
        Self {
            language: language.unwrap_or("en").to_owned(),
            has_advised: false,
        }
    }

    /// Returns a warning if this is the first of the `lines` so far that call for `--document`.
    pub fn advise(&mut self, lines: &[Line]) -> Option<String> {
        if self.has_advised {
            return None;
        }
        let warning = lines.iter().find_map(|line| self.warning_for(line))?;
        self.has_advised = true;
        Some(warning)
    }

    fn warning_for(&self, line: &Line) -> Option<String> {
        let Line { number, text, .. } = line;
        if *number == 1
            && text.starts_with('<')
            && DocumentKind::of(Path::new(""), text.as_bytes()) != DocumentKind::Text
        {
            return Some(
                "stdin seems to be XML or HTML; with --document, its markup is kept".to_owned(),
            );
        }
        let advice = "which are translated as one; --document splits them";
        has_several_sentences(text, &self.language)
            .then(|| format!("line {number} has several sentences, {advice}"))
    }
}
