//! `pipe init` writes a pipeline file for the user's own corpus.

use std::char::ParseCharError;

use clap::Args;
use pipe_app::init::{CorpusSet, InitOptions, Split, SurveyProgress, TimeLimit, init};
use pipe_formats::{Column, Hints, Language, TextFormat};
use pipe_messages::{Error, Progress, Result, words};

use super::options::one_of;
use crate::{screen, signals};

/// A set's first sentences are cut to this many characters.
const WIDEST_EXAMPLE: usize = 100;

/// Start a pipeline for your own corpus: read its files, and write a commented pipelines/NAME.toml
/// with a model that suits its size
#[derive(Args)]
pub struct Init {
    /// The name of the new pipeline, which is written to pipelines/NAME.toml
    name: String,
    /// The code of the language to translate from, such as en
    #[arg(long, value_name = "LANGUAGE")]
    source: String,
    /// The code of the language to translate into, such as de or pt-BR
    #[arg(long, value_name = "LANGUAGE")]
    target: String,
    /// The training data: either two text files, the source and then the target, or any files,
    /// archives, folders or patterns that hold both sides
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    train: Vec<String>,
    /// The data to validate on during training, in the same forms as --train. Text files after the
    /// first two are further references [default: held out of the training data]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    dev: Vec<String>,
    /// The data to score the finished model on, in the same forms as --train. Text files after the
    /// first two are further references [default: held out of the training data]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    test: Vec<String>,
    /// A trained model to fine-tune, as a folder or by its name on the Hugging Face Hub, such as
    /// google-t5/t5-small [default: train a new model]
    #[arg(long, value_name = "MODEL")]
    from: Option<String>,
    /// How long `pipe run` may take on this machine. The shape of a new model and its updates are
    /// chosen to fit [default: as long as the corpus calls for]
    #[arg(long, value_name = "N", conflicts_with = "from", value_parser = parse_hours)]
    hours: Option<f64>,
    #[command(flatten)]
    reading: ReadingFlags,
}

/// The flags that overrule what is guessed from a file's content.
#[derive(Args)]
#[command(next_help_heading = "If a file is read wrongly")]
struct ReadingFlags {
    /// The columns of a table that hold the source and the target, by name or by number from 1
    #[arg(long, value_name = "SOURCE,TARGET", value_delimiter = ',', num_args = 1..)]
    columns: Option<Vec<String>>,
    /// Whether the first row of a table holds the names of its columns
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    header: Option<bool>,
    /// The character that separates the cells of a table. Write \t for a tab
    #[arg(long, value_name = "CHARACTER", value_parser = parse_delimiter)]
    delimiter: Option<char>,
    /// The text encoding of files that are not in Unicode, such as windows-1250
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The name of the sheet to read in a spreadsheet
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Whether each file is the plain text of one side, or a table with tabs or commas between its
    /// cells
    #[arg(long, value_parser = one_of::<TextFormat>(&["text", "tsv", "csv"]))]
    format: Option<TextFormat>,
}

impl Init {
    pub fn run(self) -> Result<()> {
        let printer = SurveyPrinter {
            source: Language::new(&self.source),
            target: Language::new(&self.target),
        };
        let options = InitOptions {
            name: self.name,
            source: self.source,
            target: self.target,
            train: self.train,
            dev: self.dev,
            test: self.test,
            from: self.from,
            time_limit: self.hours.map(TimeLimit::on_this_machine).transpose()?,
            hints: self.reading.into_hints(),
        };
        let stop = signals::stop_flag()?;
        let pipeline = init(&options, &printer, &stop).map_err(name_flags_in_remedy)?;

        let held_out = words::count(pipeline.held_out, "pair");
        for split in &pipeline.held_out_splits {
            screen::data(format_args!("{split}: {held_out} held out of train"))?;
        }
        screen::data(format_args!("model: {}", pipeline.training))?;
        let path = pipeline.path.display();
        screen::data(format_args!(
            "wrote {path}; next: pipe run {}",
            options.name
        ))
    }
}

impl ReadingFlags {
    /// The flags' names, which are also the names of a set's settings in a pipeline file.
    const NAMES: [&str; 6] = [
        "columns",
        "header",
        "delimiter",
        "encoding",
        "sheet",
        "format",
    ];

    fn into_hints(self) -> Hints {
        Hints {
            format: self.format,
            encoding: self.encoding,
            delimiter: self.delimiter,
            header: self.header,
            columns: self.columns.map(parse_columns),
            sheet: self.sheet,
        }
    }
}

fn parse_hours(text: &str) -> Result<f64, &'static str> {
    let hours = text
        .parse()
        .ok()
        .filter(|hours: &f64| *hours > 0.0 && hours.is_finite());
    hours.ok_or("expected a number above 0, such as 0.5")
}

fn parse_delimiter(text: &str) -> Result<char, ParseCharError> {
    text.replace(r"\t", "\t").parse()
}

fn parse_columns(columns: Vec<String>) -> Vec<Column> {
    let parse = |text: String| match text.parse() {
        Ok(number) => Column::Number(number),
        Err(_) => Column::Name(text),
    };
    columns.into_iter().map(parse).collect()
}

/// Rewords a reader's remedy, which names a setting of a pipeline file, so that it names the flag.
fn name_flags_in_remedy(mut error: Error) -> Error {
    if let Some(remedy) = &mut error.remedy {
        *remedy = remedy.replace(" in `files`", "");
        for name in ReadingFlags::NAMES {
            *remedy = remedy.replace(&format!("`{name}`"), &format!("`--{name}`"));
        }
    }
    error
}

/// Prints each set as it is read, with its first pair, so that the user can see a wrong guess.
struct SurveyPrinter {
    source: Language,
    target: Language,
}

impl SurveyProgress for SurveyPrinter {
    fn set_read(&self, split: Split, set: &CorpusSet) -> Result<()> {
        let summary = words::printable(&set.to_string());
        screen::data(format_args!("{split}: {summary}"))?;
        if let Some(pair) = &set.first_pair {
            print_example(&self.source, &pair.source)?;
            print_example(&self.target, &pair.target)?;
        }
        Ok(())
    }
}

impl Progress for SurveyPrinter {
    fn begin(&self, _done: u64, _total: Option<u64>, _unit: &str) {}

    fn advance(&self, _done: u64, _detail: &str) {}

    fn note(&self, message: &str) {
        screen::message(words::printable(message));
    }

    fn warn(&self, message: &str) {
        screen::warning(message);
    }
}

fn print_example(language: &Language, sentence: &str) -> Result<()> {
    let printable = words::printable(sentence);
    let shortened = console::truncate_str(&printable, WIDEST_EXAMPLE, "…");
    screen::data(format_args!("  {language}: {shortened}"))
}
