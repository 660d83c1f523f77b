//! Translates a stream of lines as they arrive, in bounded memory.

use std::io::BufRead;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use pipe_formats::{Line, Lines};
use pipe_messages::Result;
use pipe_model::{Search, Translation, Translator};
use pipe_text::has_broken_characters;

/// How many lines for each thread are sorted by length and translated together.
const WINDOW_LINES_PER_THREAD: usize = 1024;
/// A longer line is cut before it waits in a window. The translator reads less, and says so.
const LONGEST_WAITING_LINE_BYTES: usize = 300 << 10;
/// How long to wait for another line before translating those that have come. A file or a pipe
/// delivers its next line sooner, and a person who types does not notice the wait.
const PATIENCE: Duration = Duration::from_millis(3);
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

/// An iterator over the translations of a stream. Each item is a window of consecutive lines.
pub struct TranslationStream<'a> {
    translator: &'a Translator,
    search: Search,
    lines: Receiver<Result<Line>>,
    window_lines: usize,
}

impl<'a> TranslationStream<'a> {
    /// Starts a thread that reads ahead in `input`, which errors call `name`.
    ///
    /// `threads` is the number of threads that the translator computes on.
    pub fn new(
        translator: &'a Translator,
        threads: usize,
        mut search: Search,
        input: impl BufRead + Send + 'static,
        name: &'static str,
    ) -> Self {
        if translator.is_parser() {
            search.extra_length = PARSER_EXTRA_LENGTH;
        }
        let window_lines = WINDOW_LINES_PER_THREAD * threads;
        let (sender, lines) = mpsc::sync_channel(window_lines);
        thread::spawn(move || {
            for mut line in Lines::new(input, name) {
                if let Ok(Line { text, .. }) = &mut line {
                    text.truncate(text.floor_char_boundary(LONGEST_WAITING_LINE_BYTES));
                    text.shrink_to_fit();
                }
                // The stream has been dropped, so nobody wants the rest.
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Self {
            translator,
            search,
            lines,
            window_lines,
        }
    }

    /// Translates `first` together with the lines that follow it without a pause.
    fn translate_window(&self, first: Result<Line>) -> Result<Vec<TranslatedLine>> {
        let mut lines = vec![first?];
        while lines.len() < self.window_lines
            && let Ok(line) = self.lines.recv_timeout(PATIENCE)
        {
            lines.push(line?);
        }
        let texts: Vec<&str> = lines.iter().map(|line| line.text.as_str()).collect();
        let translations = self.translator.translate(&texts, &self.search)?;

        let mut translated = Vec::new();
        for (line, translation) in lines.iter().zip(translations) {
            let mut problems = Vec::new();
            if !line.intact {
                problems.push("bytes that are not UTF-8; they were replaced".to_owned());
            }
            problems.extend(translation.warning.clone());
            if let Some(name) = self.translator.hidden_character(&line.text, &translation)? {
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
}

impl Iterator for TranslationStream<'_> {
    type Item = Result<Vec<TranslatedLine>>;

    fn next(&mut self) -> Option<Self::Item> {
        let first = self.lines.recv().ok()?;
        Some(self.translate_window(first))
    }
}
