//! Runs a `rescore` step: loads the scores of each part that is saved, and computes the others.

use std::fs;

use pipe_contract::{Job, Outcome};
use pipe_messages::{Error, OnPath, Result, words};
use pipe_model::{Precision, Prompt, Runtime, Translator};
use pipe_tables::{Cell, Chunk, TableReader, TableWriter, schemas};
use serde::{Deserialize, Serialize};

use super::TABLE;

/// The rows between two saves. A part's first row names it, so this must not change.
const PART_ROWS: usize = 8192;
const PART_FILE: &str = "scores.json";

#[derive(Serialize, Deserialize)]
struct PairScore {
    /// The target's log-probability given its source.
    log_prob: f64,
    /// How much likelier the source makes each of the target's subwords, in nats.
    score: f64,
}

pub fn run(precision: Precision, job: &Job) -> Result<Outcome> {
    let runtime = Runtime::for_step(job.machine, Some(precision), job.progress)?;
    let translator = Translator::open(&[job.input("model")], &Prompt::default(), &runtime)?;
    let names: Vec<&str> = schemas::PAIRS.iter().map(|(name, _)| *name).collect();
    let input = TableReader::open(job.input("text"), &names)?.in_chunks_of(PART_ROWS);
    let columns = [schemas::PAIRS, schemas::PAIR_SCORES].concat();
    let mut table = TableWriter::create(&job.output.join(TABLE), &columns)?;

    job.progress.begin(0, Some(input.rows()), "pairs");
    let mut score_sum = 0.0;
    let mut resumed = false;
    for chunk in input {
        let chunk = chunk?;
        let part_name = table.rows().to_string();
        let saved = load_part(job, &part_name)?;
        resumed |= saved.is_some();
        let scores = match saved {
            Some(scores) => scores,
            None => {
                job.stop_if_requested()?;
                let scores = score_part(&translator, &chunk, table.rows() as usize)?;
                save_part(job, &part_name, &scores)?;
                scores
            }
        };
        write_rows(&mut table, &chunk, &scores)?;
        score_sum += scores.iter().map(|pair| pair.score).sum::<f64>();
        job.progress.advance(table.rows(), "");
    }
    let pairs = table.finish()?;
    let mean = score_sum / pairs.max(1) as f64;
    let summary = format!("{}, mean score {mean:.2}", words::count(pairs, "pair"));
    let outcome = Outcome::new(summary)
        .metric("pairs", pairs)
        .metric("mean_score", mean)
        .runtime("engine", runtime.name());
    Ok(Outcome { resumed, ..outcome })
}

/// Scores each target given its source, and again given the source that lies half a part away.
///
/// The first alone would favour plain sentences over rare ones. The difference cancels how likely the
/// target is anyway, and so is near zero for a target that has nothing to do with its source.
fn score_part(translator: &Translator, chunk: &Chunk, first_row: usize) -> Result<Vec<PairScore>> {
    let sources = chunk.texts("source")?;
    let targets = chunk.texts("target")?;
    let mut other_sources = sources.clone();
    other_sources.rotate_left(sources.len() / 2);
    let score_after = |sources: &[&str]| {
        let pairs: Vec<_> = sources
            .iter()
            .copied()
            .zip(targets.iter().copied())
            .collect();
        translator.rescore(&pairs, first_row + 1)
    };
    let after_own = score_after(&sources)?;
    let after_other = score_after(&other_sources)?;

    let mut scores = Vec::new();
    for (own, other) in after_own.iter().zip(after_other) {
        scores.push(PairScore {
            log_prob: own.log_prob,
            score: (own.log_prob - other.log_prob) / own.tokens as f64,
        });
    }
    Ok(scores)
}

fn write_rows(table: &mut TableWriter, chunk: &Chunk, scores: &[PairScore]) -> Result<()> {
    let ids = chunk.wholes("id")?;
    let sets = chunk.texts("set")?;
    let sources = chunk.texts("source")?;
    let targets = chunk.texts("target")?;
    let files = chunk.texts("file")?;
    let lines = chunk.wholes("line")?;
    for (row, pair) in scores.iter().enumerate() {
        table.push(&[
            Cell::Whole(ids[row]),
            Cell::Text(sets[row]),
            Cell::Text(sources[row]),
            Cell::Text(targets[row]),
            Cell::Text(files[row]),
            Cell::Whole(lines[row]),
            Cell::Real(pair.log_prob),
            Cell::Real(pair.score),
        ])?;
    }
    Ok(())
}

fn load_part(job: &Job, name: &str) -> Result<Option<Vec<PairScore>>> {
    let Some(folder) = job.saved_state.open(name)? else {
        return Ok(None);
    };
    let path = folder.join(PART_FILE);
    let bytes = fs::read(&path).reading(&path)?;
    serde_json::from_slice(&bytes)
        .map(Some)
        .map_err(Error::failure)
}

fn save_part(job: &Job, name: &str, scores: &[PairScore]) -> Result<()> {
    let draft = job.saved_state.draft()?;
    let bytes = serde_json::to_vec(scores).map_err(Error::failure)?;
    fs::write(draft.join(PART_FILE), bytes).writing(&draft)?;
    job.saved_state.publish(&draft, name)
}
