//! Runs a `batch` step: encodes the dev and training pairs, and writes `batching.json`.

use std::ops::Range;

use pipe_contract::{Job, Outcome};
use pipe_hash::{Digest, keyed};
use pipe_messages::{Error, OnPath, Result, words};
use pipe_tables::{TableReader, TableWriter, schemas};
use pipe_text::Subwords;

use super::encoder::{TableEncoder, Totals};
use super::filter::Filter;
use super::settings::Batch;
use crate::batching::Batching;

/// The file of the encoded training pairs.
pub const TRAIN_TABLE: &str = "train.parquet";
/// The file of the encoded dev pairs.
pub const DEV_TABLE: &str = "dev.parquet";

/// Runs the step.
pub fn run(settings: &Batch, job: &Job) -> Result<Outcome> {
    let tokenizer = job.input("tokenizer");
    let tokenizer_sha256 = Digest::of_file(tokenizer).reading(tokenizer)?;
    let mut encoder = TableEncoder {
        job,
        subwords: Subwords::read(tokenizer)?,
        batching: Batching::new(settings.tokens, settings.longest_side(), tokenizer_sha256),
        dropped: TableWriter::create(&job.output.join("dropped.parquet"), schemas::DROPPED_IDS)?,
    };
    let filter = Filter {
        settings,
        tree_symbols: tree_symbols(job, &encoder.subwords)?,
    };

    let dev = encoder.encode("dev", DEV_TABLE, None)?;
    let train = encoder.encode("text", TRAIN_TABLE, Some(&filter))?;
    let mut batching = encoder.batching;
    if !settings.counts_padding() {
        batching.real_tokens = Some(train.mean_lengths());
    }
    job.write(Batching::FILE, format!("{:#}\n", keyed(&batching)))?;
    let dropped = encoder.dropped.finish()?;
    check_trainable(&train, &filter)?;

    let mut outcome = Outcome::new(summary(&train, dropped, &filter))
        .metric("train", train.pairs)
        .metric("dev", dev.pairs)
        .metric("dropped", dropped);
    if filter.tree_symbols.is_some() {
        outcome = outcome.metric("unknown_label", train.unknown_labels);
    }
    Ok(outcome)
}

/// Returns the ids of the tokenizer's tree symbols if the training targets are trees.
fn tree_symbols(job: &Job, subwords: &Subwords) -> Result<Option<Range<u32>>> {
    let has_trees = TableReader::open(job.input("text"), &[])?.has("tree");
    if !has_trees {
        return Ok(None);
    }
    let Some(symbols) = subwords.tree_symbols() else {
        let problem = "its text has trees, and its tokenizer is not a parser's";
        return Err(Error::usage(problem).remedy("use a `bpe` step that reads trees"));
    };
    Ok(Some(symbols.ids()))
}

/// Fails if the kept training pairs give a model nothing to learn.
fn check_trainable(train: &Totals, filter: &Filter) -> Result<()> {
    if train.pairs == 0 {
        let limit = filter.describe_limit();
        let problem = format!("every training pair has a side of over {limit}");
        let remedy = "raise `max_length` and `tokens`, or the size of the vocabulary";
        return Err(Error::usage(problem).remedy(remedy));
    }
    let has_only_eos = train.target_tokens as u64 == train.pairs;
    if has_only_eos {
        return Err(Error::usage("every target is empty")
            .remedy("monolingual text needs a `decode` step to translate it first"));
    }
    Ok(())
}

fn summary(train: &Totals, dropped: u64, filter: &Filter) -> String {
    let pairs = words::count(train.pairs, "pair");
    let tokens = words::count(train.target_tokens, "target token");
    let mut summary = format!("{pairs}, {tokens}");
    if dropped > 0 {
        let limit = filter.describe_limit();
        summary += &format!("; dropped {} of over {limit}", words::number(dropped));
    }
    summary
}
