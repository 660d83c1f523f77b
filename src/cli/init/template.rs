//! The pipeline file that `init` writes.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use pipe_formats::Hints;
use pipe_messages::words;
use toml::Value;

use super::recipe::{Recipe, Shape};
use super::survey::{Set, Survey};

pub struct Template<'a> {
    pub name: &'a str,
    pub source: &'a str,
    pub target: &'a str,
    pub hints: &'a Hints,
    pub survey: &'a Survey,
    pub recipe: &'a Recipe,
}

impl Display for Template<'_> {
    fn fmt(&self, file: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            source,
            target,
            survey,
            recipe,
            ..
        } = self;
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
        )?;
        for (split, sets) in [
            ("train", &survey.train),
            ("dev", &survey.dev),
            ("test", &survey.test),
        ] {
            self.write_sets(file, split, sets)?;
        }
        let Recipe {
            shape,
            vocab_size,
            updates,
            warmup,
            epochs,
            ..
        } = recipe;
        let Shape {
            layers,
            d_model,
            d_ff,
            heads,
            dropout,
            tokens,
            ..
        } = shape;
        let rate = shape
            .peak_learning_rate
            .map(|rate| format!("peak_learning_rate = {rate}\n"))
            .unwrap_or_default();
        let (every, keep) = (updates / Recipe::CHECKPOINTS, Recipe::CHECKPOINTS);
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
normalize = "nfc"

[bpe]
vocab_size = {vocab_size} # shared by both languages

[batch]
tokens = {tokens} # for each update and side
max_length = 250

[train]
updates = {updates} # about {epochs:.0} epochs; raising it later costs only the new updates
warmup = {warmup}
{rate}dropout = {dropout} # raise it if dev perplexity turns upwards
label_smoothing = 0.1
checkpoint_every = {every}
keep = {keep}
model = {{ layers = {layers}, d_model = {d_model}, d_ff = {d_ff}, heads = {heads} }}

[average]
last = 5

[decode]
beam = 4
alpha = 0.6

[score]
metrics = ["bleu", "chrf"]
"#
        )?;
        let tokenize = self.tokenize();
        file.write_str(tokenize)?;
        if survey.dev.len() > 1 {
            write!(
                file,
                r#"
# A score for each dev set.
[decode_dev]
stage = "decode"
inputs = {{ text = "corpus:dev" }}

[score_dev]
stage = "score"
inputs = {{ translations = "decode_dev" }}
{tokenize}"#
            )?;
        }
        Ok(())
    }
}

impl Template<'_> {
    fn write_sets(&self, file: &mut Formatter<'_>, split: &str, sets: &[Set]) -> fmt::Result {
        if sets.is_empty() {
            return writeln!(
                file,
                "{split}.held_out = {{ hold_out = {} }} # taken out of train",
                self.recipe.held_out
            );
        }
        let hints = toml::Table::try_from(self.hints).expect("hints are plain data");
        let hints: String = hints
            .iter()
            .map(|(name, value)| format!(", {name} = {value}"))
            .collect();
        let mut names = Vec::new();
        for set in sets {
            let stem = set_name(&set.files[0]);
            let numbered = (2..).map(|number| format!("{stem}-{number}"));
            let name = [stem.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| !names.contains(name))
                .expect("numbers never end");
            let files = Value::from(
                set.files
                    .iter()
                    .map(|path| from_pipelines(path))
                    .collect::<Vec<_>>(),
            );
            writeln!(
                file,
                "# {} in {}",
                words::count(set.pairs, "pair"),
                words::printable(&set.description)
            )?;
            writeln!(file, "{split}.{name} = {{ files = {files}{hints} }}")?;
            names.push(name);
        }
        Ok(())
    }

    fn tokenize(&self) -> &'static str {
        let primary = self
            .target
            .split(['-', '_'])
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let has_no_spaces = ["zh", "ja", "th", "km", "lo", "my"].contains(&primary.as_str());
        if has_no_spaces {
            "tokenize = \"char\" # the target has no spaces between words\n"
        } else {
            ""
        }
    }
}

/// A bare TOML key, from the file's name up to its first dot.
fn set_name(path: &str) -> String {
    let names = path.rsplit('/').filter_map(|name| name.split('.').next());
    let plain = names.map(|stem| {
        stem.replace(
            |mark: char| !mark.is_ascii_alphanumeric() && mark != '-',
            "_",
        )
    });
    plain
        .map(|name| name.trim_matches(['_', '-']).to_owned())
        .find(|name| !name.is_empty())
        .unwrap_or("own".to_owned())
}

fn from_pipelines(path: &str) -> String {
    // Below a link, `..` would lead elsewhere.
    let here = Path::new(super::FOLDER)
        .is_symlink()
        .then(std::env::current_dir)
        .and_then(Result::ok);
    here.unwrap_or("..".into())
        .join(path.trim_start_matches("./"))
        .to_string_lossy()
        .into_owned()
}
