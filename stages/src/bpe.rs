//! The `bpe` stage learns one vocabulary of subwords for both languages.

use std::collections::BTreeSet;

use pipe_contract::{
    Estimate, EstimateRequest, Inherited, Input, Job, OrOff, Outcome, Output, Relation, Settings,
    Stage, StageKind, schema,
};
use pipe_hash::keyed;
use pipe_messages::{Error, Result, SettingError, words};
use pipe_tables::TableReader;
use pipe_text::{Algorithm, Boundary, Normalization, Scheme, Subwords, TreeSymbols, WordCounts};
use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::estimate::{TextSize, Vocabulary, host_cost, text_seconds};
use crate::kind;
use crate::other_names::suggest_ours;
use crate::setting::{is_default, none_if_false};

/// Registers the stage under its name.
pub const KIND: StageKind = StageKind {
    name: "bpe",
    version: 1,
    configure,
    schema: schema::of::<Bpe>,
};

const SMALLEST_VOCABULARY: usize = WordCounts::SMALLEST_VOCABULARY;
const LARGEST_VOCABULARY: usize = 1_000_000;

/// Learns one vocabulary of subwords from both sides of the training pairs, by byte-pair encoding.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Bpe {
    /// How many tokens the vocabulary should have. It must be at least 260, since every byte has a
    /// token. A small corpus may yield fewer.
    vocab_size: usize,
    /// How a word is cut into subwords. BPE applies the learnt merges in order. WordPiece learns
    /// the same merges on bytes, and then takes the longest matching token from the left.
    algorithm: Algorithm,
    /// Where words are split before subwords are learnt. With `punctuation`, the default, no
    /// subword spans a space or a punctuation mark. With `spaces`, only spaces and `<` split.
    #[serde(skip_serializing_if = "is_default")]
    split_at: Boundary,
    /// How the tokenizer normalises any text that it is given, so that a model in use reads text as
    /// it did in training. If unset, it is the corpus's `clean.normalize`.
    #[serde(deserialize_with = "none_if_false")]
    #[schemars(with = "Option<OrOff<Normalization>>")]
    normalize: Option<Normalization>,
}

impl Default for Bpe {
    fn default() -> Self {
        Self {
            vocab_size: 37_000,
            algorithm: Algorithm::Bpe,
            split_at: Boundary::Punctuation,
            normalize: None,
        }
    }
}

fn configure(settings: Settings) -> Result<Box<dyn Stage>, SettingError> {
    let bpe: Bpe = settings.finish().map_err(suggest_ours)?;
    let is_valid = (SMALLEST_VOCABULARY..=LARGEST_VOCABULARY).contains(&bpe.vocab_size);
    let problem = format!(
        "must be from {SMALLEST_VOCABULARY} to 1,000,000: \
         every byte has a token, so that any text can be written"
    );
    SettingError::unless(is_valid, "vocab_size", problem)?;
    Ok(Box::new(bpe))
}

impl Stage for Bpe {
    fn keyed_settings(&self) -> Value {
        keyed(self)
    }

    fn inherited_settings(&self) -> Vec<Inherited> {
        vec![Inherited {
            setting: "normalize",
            stage: "corpus",
            relation: Relation::Source,
            pointer: "/clean/normalize",
            default: json!(false),
        }]
    }

    /// The first release's tokenizers do not normalise. They read a normalised corpus rightly, so
    /// they stay, and with them the trainings that use them.
    fn first_release_settings(&self) -> Option<Value> {
        let is_old_form = matches!(self.normalize?, Normalization::Nfc | Normalization::Nfkc);
        let without_normalizer = Self {
            normalize: None,
            ..*self
        };
        is_old_form.then(|| keyed(&without_normalizer))
    }

    fn smoke_settings(&self) -> Value {
        let learnt_tokens = self.vocab_size - SMALLEST_VOCABULARY;
        json!({"vocab_size": SMALLEST_VOCABULARY + learnt_tokens / 32})
    }

    fn inputs(&self) -> Vec<Input> {
        vec![Input::new("text", kind::PAIRS, &["corpus"]).output("train")]
    }

    fn outputs(&self) -> Vec<Output> {
        vec![kind::tokenizer_output()]
    }

    /// Estimates the step at the rates of "A corpus of WMT's size" in `docs/performance.md`.
    fn estimate(&self, request: &EstimateRequest) -> Result<Estimate> {
        let Some(text) = request.input("text", TextSize::measure) else {
            return Ok(Estimate::default().with_output("tokenizer", Vocabulary(self.vocab_size)));
        };
        // Merging ends when every word is whole, and the number of distinct words grows as the
        // square root of the text's size.
        let attainable_size = SMALLEST_VOCABULARY + 20 * text.bytes.sqrt() as usize;
        let size = self.vocab_size.min(attainable_size);
        let seconds = text_seconds(request, text.bytes / 45e6) + size as f64 / 40_000.0;
        let memory_bytes = (10.0 * text.bytes).min(110e6) + 0.5 * text.bytes;
        let cost = host_cost(seconds, 70.0 * size as f64, memory_bytes);
        Ok(Estimate::new(cost).with_output("tokenizer", Vocabulary(size)))
    }

    fn run(&self, job: &Job) -> Result<Outcome> {
        let table = TableReader::open(job.input("text"), &["source", "target"])?;
        let has_trees = table.has("tree");
        if has_trees && self.algorithm == Algorithm::WordPiece {
            let problem = "word pieces cannot keep a tree's symbols whole";
            return Err(Error::usage(problem).remedy("set `algorithm` to bpe"));
        }
        let counts = count_words(job, table, self.normalize)?;
        let word_types = counts.words.types();

        job.progress.advance(counts.pairs, "merging");
        let mut scheme = Scheme::Text(self.algorithm, self.split_at);
        let mut tree_symbols = Vec::new();
        if has_trees {
            scheme = Scheme::Trees;
            tree_symbols = TreeSymbols::new(counts.tree_labels).spellings();
        }
        let tokenizer =
            counts
                .words
                .learn(self.vocab_size, scheme, self.normalize, &tree_symbols)?;
        job.write(Subwords::FILE, tokenizer)?;

        let size = Subwords::read(&job.output.join(Subwords::FILE))?.size();
        let mut summary = words::count(size, "subword");
        if size + tree_symbols.len() < self.vocab_size {
            summary += ", which is all that the text has";
        }
        Ok(Outcome::new(summary)
            .metric("vocab_size", size)
            .metric("word_types", word_types))
    }
}

/// What one pass over the training pairs has found.
#[derive(Default)]
struct Counts {
    pairs: u64,
    words: WordCounts,
    tree_labels: BTreeSet<String>,
}

/// Counts the words of both sides. If the targets are trees, it collects their labels instead.
fn count_words(
    job: &Job,
    table: TableReader,
    normalization: Option<Normalization>,
) -> Result<Counts> {
    let has_trees = table.has("tree");
    let mut counts = Counts::default();
    job.progress.begin(0, Some(table.rows()), "pairs");
    for chunk in table {
        let chunk = chunk?;
        let mut lines = chunk.texts("source")?;
        let targets = chunk.texts("target")?;
        if has_trees {
            let labels = targets.into_iter().flat_map(TreeSymbols::labels_in);
            let distinct_labels: BTreeSet<&str> = labels.collect();
            for label in distinct_labels {
                counts.tree_labels.insert(label.to_owned());
            }
        } else {
            lines.extend(targets);
        }
        if let Some(normalization) = normalization {
            let normalized: Vec<_> = lines
                .par_iter()
                .map(|line| normalization.apply(line))
                .collect();
            let lines: Vec<&str> = normalized.iter().map(AsRef::as_ref).collect();
            counts.words.add(&lines);
        } else {
            counts.words.add(&lines);
        }
        counts.pairs += chunk.rows() as u64;
        job.progress.advance(counts.pairs, "counting words");
        job.stop_if_requested()?;
    }
    Ok(counts)
}
