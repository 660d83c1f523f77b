//! Chooses the settings of a fine-tuning, for the size of the corpus and of the model.

use std::fmt::{self, Display, Formatter};

use pipe_messages::words;
use pipe_model::Positions;
use toml::Value;

use super::parent::Parent;
use super::size::{CorpusSize, round_number};
use super::template::path_from_pipeline_file;

/// A larger model gets settings with which NLLB-600M trains in 12 GB.
const LARGE_MODEL_PARAMETERS: usize = 400_000_000;
const CHECKPOINTS: u64 = 5;

/// The settings with which a new pipeline fine-tunes its parent.
pub struct FineTuning {
    parent: Parent,
    /// How many tokens each side of an update has.
    tokens: u64,
    updates: u64,
    /// About how many epochs the updates make.
    epochs: f64,
}

impl FineTuning {
    pub(super) fn new(parent: Parent, corpus: CorpusSize) -> Self {
        let (tokens, epochs) = match corpus.pairs {
            0..20_000 => (1024, 3.0),
            20_000..200_000 => (4096, 2.0),
            _ => (8192, 1.0),
        };
        let updates_per_epoch = corpus.tokens_per_side() / tokens as f64;
        let updates = round_number(epochs * updates_per_epoch).clamp(50, 20_000);
        Self {
            parent,
            tokens,
            updates,
            epochs: updates as f64 / updates_per_epoch.max(1.0),
        }
    }

    fn is_large(&self) -> bool {
        self.parent.config.parameters() > LARGE_MODEL_PARAMETERS
    }

    fn peak_learning_rate(&self) -> f64 {
        // T5's weights are far larger than those of other models, and so need larger steps.
        if self.parent.config.positions == Some(Positions::Relative) {
            0.0005
        } else if self.is_large() {
            0.00005
        } else {
            0.0001
        }
    }

    /// Writes the steps up to the training.
    pub(super) fn write_steps(&self, file: &mut Formatter<'_>) -> fmt::Result {
        self.write_parent(file)?;
        let Self {
            tokens,
            updates,
            epochs,
            ..
        } = self;
        let warmup = updates / 10;
        let rate = self.peak_learning_rate();
        let checkpoint_every = updates / CHECKPOINTS;
        write!(
            file,
            r#"
[batch]
tokens = {tokens} # for each update and side
max_length = 250

[train]
from = "pretrained"
updates = {updates} # about {epochs:.0} epochs; raising it later costs only the new updates
warmup = {warmup}
peak_learning_rate = {rate}
dropout = 0.1
label_smoothing = 0.1
clip_norm = 1.0
checkpoint_every = {checkpoint_every}
keep = 1
"#
        )?;
        if self.is_large() {
            writeln!(
                file,
                "freeze = [\"embeddings\"] # this and the next line save memory"
            )?;
            writeln!(file, "micro_batch_tokens = 512")?;
        }
        Ok(())
    }

    fn write_parent(&self, file: &mut Formatter<'_>) -> fmt::Result {
        let Parent {
            name,
            commit,
            prompt,
            ..
        } = &self.parent;
        let mut settings = match commit {
            Some(_) => vec![("hub", Some(name.clone())), ("revision", commit.clone())],
            None => vec![("folder", Some(path_from_pipeline_file(name)))],
        };
        settings.push(("prefix", prompt.prefix.clone()));
        settings.push(("source_language", prompt.source_language.clone()));
        settings.push(("target_language", prompt.target_language.clone()));
        writeln!(file, "\n[pretrained]")?;
        for (setting, value) in settings {
            if let Some(value) = value {
                writeln!(file, "{setting} = {}", Value::String(value))?;
            }
        }
        Ok(())
    }
}

impl Display for FineTuning {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let name = words::printable(&self.parent.name);
        let parameters = words::count(self.parent.config.parameters(), "parameter");
        write!(formatter, "{name}, {parameters}")?;
        if let Some(licence) = &self.parent.licence {
            write!(formatter, ", licence {licence}")?;
        }
        let updates = words::number(self.updates);
        let tokens = words::number(self.tokens);
        write!(
            formatter,
            "; fine-tuned for {updates} updates of {tokens} tokens"
        )
    }
}
