//! Writes the text of a new pipeline file, with comments that explain its settings.

use std::env;
use std::fmt::{self, Display, Formatter};
use std::path::{Path, PathBuf};

use pipe_formats::Language;
use pipe_messages::words;
use toml::{Table, Value};

use super::Training;
use super::options::{InitOptions, PIPELINES_FOLDER, Split};
use super::preset::{FittedPreset, Preset, Recipe};
use super::survey::Survey;

/// How many checkpoints a training writes and keeps.
const CHECKPOINTS: u64 = 20;
/// BLEU counts characters in these languages, which have no spaces between words.
const LANGUAGES_WITHOUT_SPACES: [&str; 5] = ["ja", "th", "km", "lo", "my"];

/// All that a pipeline file is written from. It is displayed as the file's text.
pub struct Template<'a> {
    pub options: &'a InitOptions,
    pub survey: &'a Survey,
    pub training: &'a Training,
    /// How many pairs to hold out for each of dev and test, if it has no files.
    pub held_out: u64,
}

impl Display for Template<'_> {
    fn fmt(&self, file: &mut Formatter<'_>) -> fmt::Result {
        self.write_header(file)?;
        for split in Split::ALL {
            self.write_sets(file, split)?;
        }
        self.write_cleaning(file)?;
        match self.training {
            Training::FromScratch(fitted) => {
                Self::write_training(file, fitted)?;
                self.write_scoring(file, None)
            }
            Training::FineTuning(fine_tuning) => {
                fine_tuning.write_steps(file)?;
                self.write_scoring(file, Some("train:best"))?;
                self.write_untouched_variant(file)
            }
        }
    }
}

impl Template<'_> {
    fn write_header(&self, file: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.options.name;
        let source = &self.options.source;
        let target = &self.options.target;
        write!(
            file,
            r#"# `pipe run {name}` runs this. After an edit, `pipe plan {name}` shows what would run again, and why.

[pipeline]
description = "{source} to {target}"
examples = 3

# Paths are relative to this file. With `weight = 2`, each pair of a training set comes twice an epoch.
[corpus]
source = "{source}"
target = "{target}"
"#
        )
    }

    fn write_sets(&self, file: &mut Formatter<'_>, split: Split) -> fmt::Result {
        let sets = self.survey.sets(split);
        if sets.is_empty() {
            let pairs = self.held_out;
            return writeln!(
                file,
                "{split}.held_out = {{ hold_out = {pairs} }} # taken out of train"
            );
        }
        let mut hints = String::new();
        for (name, value) in Table::try_from(&self.options.hints).expect("hints are plain data") {
            hints += &format!(", {name} = {value}");
        }
        let mut names = Vec::new();
        for set in sets {
            let name = unused_name(&set_name(&set.files[0]), &names);
            let paths = set.files.iter().map(|path| path_from_pipeline_file(path));
            let files = Value::Array(paths.map(Value::String).collect());
            let pairs = words::count(set.pairs, "pair");
            writeln!(file, "# {pairs} in {}", words::printable(&set.description))?;
            writeln!(file, "{split}.{name} = {{ files = {files}{hints} }}")?;
            names.push(name);
        }
        Ok(())
    }

    fn write_cleaning(&self, file: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.options.name;
        write!(
            file,
            r#"
# What drops a training pair; `false` turns a rule off. Dev and test pairs are never filtered.
# To see what went: pipe inspect {name} corpus --sql 'SELECT * FROM dropped'
[corpus.clean]
empty = true
max_words = 250
max_ratio = 3.0    # the longer side's words to the shorter's
identical = true   # the target is a copy of the source
duplicates = true
overlap = true     # a side also stands in dev or test
language = false   # a side is clearly in another language; slower
normalize = "nmt_nfc" # NFC, plain spaces and no invisible characters; also in dev, test and use
"#
        )
    }

    fn write_training(file: &mut Formatter<'_>, fitted: &FittedPreset) -> fmt::Result {
        let FittedPreset {
            preset,
            vocab_size,
            updates,
            ..
        } = fitted;
        let Preset {
            layers,
            decoder_layers,
            d_model,
            d_ff,
            heads,
            tokens,
            ..
        } = preset;
        let epochs = fitted.epochs();
        let warmup = fitted.warmup();
        let dropout = fitted.dropout();
        let checkpoint_every = updates / CHECKPOINTS;
        write!(
            file,
            r#"
[bpe]
vocab_size = {vocab_size} # shared by both languages

[batch]
tokens = {tokens} # for each update and side
max_length = 250

[train]
updates = {updates} # about {epochs:.0} epochs; raising it later continues the same training
warmup = {warmup}
dropout = {dropout} # raise it if dev perplexity turns upwards
label_smoothing = 0.1
checkpoint_every = {checkpoint_every}
keep = {CHECKPOINTS}
model.layers = {layers}
model.d_model = {d_model}
model.d_ff = {d_ff}
model.heads = {heads}
"#
        )?;
        if decoder_layers != layers {
            writeln!(file, "model.decoder_layers = {decoder_layers}")?;
        }
        let Recipe::Muon { peak_learning_rate } = preset.recipe else {
            return write!(file, "\n[average]\nlast = 5\n");
        };
        write!(
            file,
            r#"model.pre_norm = true
model.positions = "relative" # remove this line if the model is to be exported for `transformers`
optimizer = "muon"
peak_learning_rate = {peak_learning_rate}
cooldown = 0.7 # the learning rate falls to zero over this share of the updates
weight_decay = 0.1
clip_norm = 1.0
"#
        )?;
        if fitted.has_r_drop {
            let half = updates / 2;
            write!(
                file,
                r#"r_drop = 2.0 # each pair goes through the model twice, and both predictions must agree
bidirectional_updates = {half} # in these first updates, every second pair is reversed
"#
            )?;
        }
        write!(
            file,
            "\n[average]\nlast = 1 # the cooldown does what averaging would\n"
        )
    }

    fn write_untouched_variant(&self, file: &mut Formatter<'_>) -> fmt::Result {
        let name = &self.options.name;
        write!(
            file,
            r#"
# The model as it came. To see what fine-tuning gained: pipe compare {name}:untouched {name}
[variants.untouched]
train = false
batch = false
decode.inputs.model = "pretrained"
"#
        )?;
        if self.has_score_for_each_dev_set() {
            writeln!(file, "decode_dev.inputs.model = \"pretrained\"")?;
        }
        Ok(())
    }

    fn has_score_for_each_dev_set(&self) -> bool {
        self.survey.dev.len() > 1
    }

    /// Writes the steps that translate with `model`, or else with the last one that is made.
    fn write_scoring(&self, file: &mut Formatter<'_>, model: Option<&str>) -> fmt::Result {
        let model_line = match model {
            Some(model) => format!("inputs.model = \"{model}\"\n"),
            None => String::new(),
        };
        let tokenize_line = match special_tokenizer(&self.options.target) {
            Some(name) => {
                format!("tokenize = \"{name}\" # the target has no spaces between words\n")
            }
            None => String::new(),
        };
        write!(
            file,
            r#"
[decode]
{model_line}beam = 4
alpha = 0.6

[score]
metrics = ["bleu", "chrf"]
{tokenize_line}"#
        )?;
        if !self.has_score_for_each_dev_set() {
            return Ok(());
        }
        write!(
            file,
            r#"
# A score for each dev set.
[decode_dev]
stage = "decode"
{model_line}inputs.text = "corpus:dev"

[score_dev]
stage = "score"
inputs = {{ translations = "decode_dev" }}
{tokenize_line}"#
        )
    }
}

/// Returns BLEU's tokenizer for a language that is written without spaces between words.
fn special_tokenizer(code: &str) -> Option<&'static str> {
    match Language::new(code).short_code() {
        "zh" | "yue" => Some("zh"),
        other => LANGUAGES_WITHOUT_SPACES.contains(&other).then_some("char"),
    }
}

/// Returns a bare TOML key for a set: its file's name up to the first dot, or else a folder's.
fn set_name(path: &str) -> String {
    let needs_quotes = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    for component in path.rsplit('/') {
        let stem = component.split('.').next().unwrap_or_default();
        let plain = stem.replace(needs_quotes, "_");
        let name = plain.trim_matches(['_', '-']);
        if !name.is_empty() {
            return name.to_owned();
        }
    }
    "own".to_owned()
}

/// Returns the first of `stem`, `stem-2`, `stem-3` and so on that is not taken.
fn unused_name(stem: &str, taken: &[String]) -> String {
    let mut name = stem.to_owned();
    let mut number = 1;
    while taken.contains(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

/// Turns a path from the working directory into one that leads to the same file from the pipeline's
/// folder.
pub(super) fn path_from_pipeline_file(path: &str) -> String {
    let mut working_directory = PathBuf::from("..");
    // If the folder is a symbolic link, `..` leads somewhere else.
    if Path::new(PIPELINES_FOLDER).is_symlink()
        && let Ok(absolute) = env::current_dir()
    {
        working_directory = absolute;
    }
    let path = working_directory.join(path.trim_start_matches("./"));
    path.to_string_lossy().into_owned()
}
