mod recipe;
mod survey;
mod template;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::Args;
use pipe_formats::{Column, Hints, Language, TextFormat};
use pipe_messages::{Error, OnPath, Result, words};

use super::options::one_of;
use crate::{screen, signals};
use recipe::Recipe;
use survey::Survey;
use template::Template;

const FOLDER: &str = "pipelines";

/// Look at your own corpus, and write a commented pipelines/NAME.toml that fits it
#[derive(Args)]
pub struct Init {
    /// It is written as pipelines/NAME.toml
    name: String,
    /// The language to translate from, such as en
    #[arg(long, value_name = "LANGUAGE")]
    source: String,
    /// The language to translate into, such as de or pt-BR
    #[arg(long, value_name = "LANGUAGE")]
    target: String,
    /// Two text files (source, then target), or files, archives, folders or patterns that hold both sides
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    train: Vec<String>,
    /// Likewise; further text files are further references [default: held out of train]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    dev: Vec<String>,
    /// Likewise [default: held out of train]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    test: Vec<String>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "If a guess is wrong")]
struct Reading {
    /// The source's and the target's columns, by name or by number from 1
    #[arg(long, value_name = "SOURCE,TARGET", value_delimiter = ',', num_args = 1..)]
    columns: Option<Vec<String>>,
    /// Whether a table's first row holds names
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    header: Option<bool>,
    /// What separates a table's cells; \t is a tab
    #[arg(long, value_name = "CHARACTER", value_parser = |text: &str| text.replace("\\t", "\t").parse::<char>())]
    delimiter: Option<char>,
    /// Of files that are not Unicode, such as windows-1250
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The spreadsheet's sheet to read
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
    /// Whether a file is one side's text, or a table
    #[arg(long, value_parser = one_of::<TextFormat>(&["text", "tsv", "csv"]))]
    format: Option<TextFormat>,
}

impl Reading {
    fn hints(self) -> Result<Hints> {
        let Self {
            columns,
            header,
            delimiter,
            encoding,
            sheet,
            format,
        } = self;
        let column = |text: String| text.parse().map_or(Column::Name(text), Column::Number);
        let columns = columns.map(|columns| columns.into_iter().map(column).collect());
        let hints = Hints {
            format,
            encoding,
            delimiter,
            header,
            columns,
            sheet,
        };
        hints
            .check()
            .map_err(|error| Error::usage(format!("--{}: {}", error.path[0], error.problem)))?;
        Ok(hints)
    }
}

impl Init {
    pub fn run(self) -> Result<()> {
        let Self {
            name,
            source,
            target,
            train,
            dev,
            test,
            reading,
        } = self;
        for (what, word) in [
            ("NAME", &name),
            ("--source", &source),
            ("--target", &target),
        ] {
            if !word.starts_with(char::is_alphanumeric)
                || !word
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_".contains(c))
            {
                return Err(Error::usage(format!(
                    "{what} `{word}` must have only letters, digits, `_` and `-`"
                )));
            }
        }
        let path = Path::new(FOLDER).join(format!("{name}.toml"));
        let exists = || {
            Error::usage(format!("{} exists", path.display()))
                .remedy("choose another name, or remove it")
        };
        if path.exists() {
            return Err(exists());
        }
        let (hints, languages) = (
            reading.hints()?,
            [&source, &target].map(|code| Language::new(code)),
        );
        let survey = Survey::take(
            [&train, &dev, &test],
            &languages,
            &hints,
            &*signals::stop_flag()?,
        )
        .map_err(as_flags)?;
        let recipe = Recipe::fitting(&survey)?;
        let text = Template {
            name: &name,
            source: &source,
            target: &target,
            hints: &hints,
            survey: &survey,
            recipe: &recipe,
        }
        .to_string();
        fs::create_dir_all(FOLDER).writing(Path::new(FOLDER))?;
        let mut file = match File::create_new(&path) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Err(exists()),
            other => other.writing(&path)?,
        };
        file.write_all(text.as_bytes())
            .writing(&path)
            .inspect_err(|_| drop(fs::remove_file(&path)))?;
        for (split, _) in [("dev", &survey.dev), ("test", &survey.test)]
            .into_iter()
            .filter(|(_, sets)| sets.is_empty())
        {
            screen::data(format_args!(
                "{split}: {} held out of train",
                words::count(recipe.held_out, "pair")
            ))?;
        }
        screen::data(format_args!(
            "model: {recipe}\nwrote {}; next: pipe run {name}",
            path.display()
        ))
    }
}

/// A remedy speaks of a set's settings, which here are flags.
fn as_flags(error: Error) -> Error {
    let settings = [
        "columns",
        "header",
        "delimiter",
        "encoding",
        "sheet",
        "format",
    ];
    let reword = |remedy: String| {
        let remedy = remedy.replace(" in `files`", "");
        settings.iter().fold(remedy, |text, name| {
            text.replace(&format!("`{name}`"), &format!("`--{name}`"))
        })
    };
    Error {
        remedy: error.remedy.map(reword),
        ..error
    }
}
