//! `pipe translate` translates a file, or the lines of stdin.

mod lines;

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use pipe_app::translate::{InputDocument, language_warnings, translate_document};
use pipe_app::{LanguagePair, write_whole_file};
use pipe_messages::{Error, OnPath, Result, words};
use pipe_model::Translator;

use super::hardware::Model;
use super::options::Places;
use super::search::Searching;
use crate::screen;

/// Translate a file of plain text, HTML or XLIFF with a trained model. Without a file, translate the
/// sentences on stdin, and print one line for each line of input
#[derive(Args)]
pub struct Translate {
    /// The file to translate. Its paragraphs are split into sentences, and its tags, placeholders and
    /// white space are kept [default: stdin]
    file: Option<PathBuf>,
    /// The file to write the translation to, whole or not at all [default: stdout]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Treat stdin as a FILE, and not as one sentence a line
    #[arg(long)]
    document: bool,
    #[command(flatten)]
    model: Model,
    /// The model's languages, as in en:de. They choose the rules that split sentences, and a
    /// glossary's columns [default: those of the pipeline or of the exported model]
    #[arg(long, value_name = "SOURCE:TARGET")]
    languages: Option<LanguagePair>,
    #[command(flatten)]
    searching: Searching,
    /// Print the N best translations of each line, in the format of Moses: LINE FROM 0 ||| TEXT |||
    /// log_prob= X ||| SCORE
    #[arg(long, value_name = "N", conflicts_with_all = ["file", "document", "glossary"])]
    n_best: Option<usize>,
}

impl Translate {
    pub fn run(self, places: &Places) -> Result<()> {
        let search = self.searching.search(self.n_best)?;
        self.check_output()?;
        let models = self.model.find(places)?;
        let loading = &self.model.loading;
        let languages = self.languages.clone().or(loading.languages_of(&models[0]));
        let runtime = loading.runtime()?;
        let translator = self.searching.translator(&models, loading, &runtime)?;
        if self.file.is_some() || self.document {
            return self.translate_document(translator, languages.as_ref());
        }
        let stream = lines::Stream {
            languages: languages.as_ref(),
            threads: runtime.threads,
            output: self.output.as_deref(),
        };
        if self.searching.glossary.is_some() {
            return stream.with_glossary(
                &self
                    .searching
                    .for_documents(translator, languages.as_ref())?,
            );
        }
        stream.plainly(&translator, search)
    }

    /// Refuses an output that would replace the input, or that is sure to fail once the work is done.
    fn check_output(&self) -> Result<()> {
        let Some(output) = &self.output else {
            return Ok(());
        };
        let real_input = self
            .file
            .as_ref()
            .and_then(|file| fs::canonicalize(file).ok());
        if real_input.is_some() && real_input == fs::canonicalize(output).ok() {
            return Err(Error::usage("--output is the file to translate").remedy("name another"));
        }
        let folder = output
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        if output.is_dir() || folder.is_some_and(|folder| !folder.is_dir()) {
            let problem = format!(
                "--output {} is no file in a folder that exists",
                output.display()
            );
            return Err(Error::usage(problem));
        }
        Ok(())
    }

    fn translate_document(
        &self,
        translator: Translator,
        languages: Option<&LanguagePair>,
    ) -> Result<()> {
        let translator = self.searching.for_documents(translator, languages)?;
        let name = self.file.as_deref().unwrap_or(Path::new("stdin"));
        let mut bytes = Vec::new();
        match &self.file {
            Some(path) => bytes = fs::read(path).reading(path)?,
            None => _ = io::stdin().read_to_end(&mut bytes).reading(name)?,
        }
        let document = InputDocument {
            name,
            bytes: &bytes,
        }
        .parse(languages)?;

        if let Some(languages) = languages {
            for warning in language_warnings(&document, languages) {
                screen::warning(warning);
            }
        }

        let display = screen::StepDisplay::alone();
        let progress = display.progress_of("translate");
        let translated = translate_document(&translator, document, progress.as_ref())?;
        drop(progress);
        if translated.sentences == 0 {
            screen::warning(format_args!("{} has nothing to translate", name.display()));
        }
        if translated.cut_sentences > 0 {
            let count = words::count(translated.cut_sentences, "translation");
            screen::warning(format_args!("the length cap cut {count}; see --max-length"));
        }
        match &self.output {
            Some(path) => write_whole_file(path, &translated.text),
            None => screen::exact_data(translated.text),
        }
    }
}
