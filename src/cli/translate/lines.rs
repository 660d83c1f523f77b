//! Translates stdin, taking each line for one sentence.

use std::io::{self, BufReader};
use std::path::Path;

use pipe_app::translate::{
    LineAdviser, LineWindows, TranslatedLine, translate_document, translate_lines,
};
use pipe_app::{LanguagePair, write_whole_file};
use pipe_documents::{Document, DocumentTranslator};
use pipe_formats::Line;
use pipe_messages::{Result, Silent, words};
use pipe_model::{Search, Translator};

use crate::screen;

/// After this many warnings about single lines, the rest are only counted.
const MOST_WARNINGS: usize = 100;

/// How the lines of stdin are read, and where their translations go.
pub struct Stream<'a> {
    pub languages: Option<&'a LanguagePair>,
    pub threads: usize,
    /// Without a file, each window of lines is printed as soon as it is translated.
    pub output: Option<&'a Path>,
}

impl Stream<'_> {
    /// Prints each line's translation, or its n-best list if the search keeps one.
    pub fn plainly(&self, translator: &Translator, search: Search) -> Result<()> {
        let mut warnings = 0;
        self.for_each_window(!translator.is_parser(), |lines| {
            let mut output = String::new();
            for line in translate_lines(translator, search, lines)? {
                for problem in &line.problems {
                    warnings += 1;
                    if warnings <= MOST_WARNINGS {
                        screen::warning(format_args!("line {} has {problem}", line.number));
                    }
                }
                match search.n_best {
                    Some(_) => output += &n_best_lines(&line, &search),
                    None => output += &format!("{}\n", line.translation.text),
                }
            }
            Ok(output)
        })?;
        if warnings > MOST_WARNINGS {
            let hidden = words::count(warnings - MOST_WARNINGS, "further warning");
            screen::warning(format_args!("left out {hidden}"));
        }
        Ok(())
    }

    /// Prints for each line a translation that has the glossary's terms.
    pub fn with_glossary(&self, translator: &DocumentTranslator) -> Result<()> {
        self.for_each_window(true, |lines| {
            let document = Document::from_sentences(lines.iter().map(|line| line.text.as_str()));
            Ok(translate_document(translator, document, &Silent)?.text)
        })
    }

    /// Calls `translate` with each window of lines, and writes what it returns.
    fn for_each_window(
        &self,
        could_split: bool,
        mut translate: impl FnMut(&[Line]) -> Result<String>,
    ) -> Result<()> {
        let mut adviser =
            LineAdviser::new(self.languages.map(|languages| languages.source.as_str()));
        let mut whole = String::new();
        for lines in LineWindows::new(BufReader::new(io::stdin()), "stdin", self.threads) {
            let lines = lines?;
            if could_split && let Some(warning) = adviser.advise(&lines) {
                screen::warning(warning);
            }
            let translated = translate(&lines)?;
            match self.output {
                Some(_) => whole += &translated,
                None => screen::exact_data(translated)?,
            }
            if screen::is_stdout_closed() {
                break;
            }
        }
        match self.output {
            Some(path) => write_whole_file(path, &whole),
            None => Ok(()),
        }
    }
}

/// Returns a line's best translations in the n-best format of Moses.
fn n_best_lines(line: &TranslatedLine, search: &Search) -> String {
    let index = line.number - 1;
    let mut lines = String::new();
    for (text, hypothesis) in line.translation.n_best() {
        let log_prob = hypothesis.log_prob;
        let length_with_eos = hypothesis.ids.len() + 1;
        let score = search.score(log_prob, length_with_eos);
        lines += &format!("{index} ||| {text} ||| log_prob= {log_prob:.5} ||| {score:.5}\n");
    }
    lines
}
