//! Finds where a model does well and badly: its score by the source's length, and its best and
//! worst sentences.

use std::cmp::Reverse;

use pipe_messages::Result;
use pipe_stages::Translated;
use pipe_text::{Metric, Scorer};
use serde::Serialize;

/// How many of the best sentences are shown, and how many of the worst.
const EXAMPLES: usize = 5;
const MOST_BINS: usize = 8;
/// A score of fewer sentences is noise, so a bin grows until it has this many.
const FEWEST_SENTENCES: usize = 20;

/// The quality of a test set's translations, by one metric.
#[derive(Serialize)]
pub struct Quality {
    pub metric: Metric,
    /// The scores of groups of sentences, shortest first.
    pub by_length: Vec<LengthScore>,
    /// The sentences with the highest scores, highest first.
    pub best: Vec<Example>,
    /// The sentences with the lowest scores, lowest first.
    pub worst: Vec<Example>,
}

/// The score of the sentences whose sources have `from..=to` words.
#[derive(Serialize)]
pub struct LengthScore {
    pub from: usize,
    pub to: usize,
    /// How many such sentences there are.
    pub sentences: usize,
    pub score: f64,
}

/// One translated sentence with its score.
#[derive(Serialize)]
pub struct Example {
    /// The sentence's index in the test set, from 0.
    pub id: usize,
    pub score: f64,
    pub source: String,
    pub hypothesis: String,
    /// The sentence's first reference.
    pub reference: String,
}

impl Quality {
    pub(super) fn measure(text: &Translated, scorer: &Scorer, metric: Metric) -> Result<Self> {
        let word_count = |source: &String| source.split_whitespace().count();
        let lengths: Vec<usize> = text.sources.iter().map(word_count).collect();

        let counts = scorer.counts(metric, &text.hypotheses, &text.references)?;
        let mut by_length = Vec::new();
        for ids in length_bins(&lengths) {
            by_length.push(LengthScore {
                from: lengths[ids[0]],
                to: lengths[ids[ids.len() - 1]],
                sentences: ids.len(),
                score: metric.of_sums(ids.iter().map(|id| &counts[*id])),
            });
        }

        let mut scores = Vec::new();
        for (hypothesis, references) in text.hypotheses.iter().zip(&text.references) {
            scores.push(scorer.sentence(metric, hypothesis, references)?);
        }
        // The sorts are stable, so among equal scores the long sentences, which show more, come
        // first.
        let mut ranked: Vec<usize> = (0..lengths.len()).collect();
        ranked.sort_by_key(|id| Reverse(lengths[*id]));
        ranked.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        let mut best = first_examples(&ranked, text, &scores);
        ranked.sort_by(|a, b| scores[*a].total_cmp(&scores[*b]));
        let mut worst = first_examples(&ranked, text, &scores);
        if metric.is_error_rate() {
            std::mem::swap(&mut best, &mut worst);
        }

        Ok(Self {
            metric,
            by_length,
            best,
            worst,
        })
    }
}

fn first_examples(ranked: &[usize], text: &Translated, scores: &[f64]) -> Vec<Example> {
    let mut examples = Vec::new();
    for &id in ranked.iter().take(EXAMPLES) {
        examples.push(Example {
            id,
            score: scores[id],
            source: text.sources[id].clone(),
            hypothesis: text.hypotheses[id].clone(),
            reference: text.references[id][0].clone(),
        });
    }
    examples
}

/// Groups the sentences' ids into bins of about equal size, shortest first. No length lies in two
/// bins.
fn length_bins(lengths: &[usize]) -> Vec<Vec<usize>> {
    let mut ids: Vec<usize> = (0..lengths.len()).collect();
    ids.sort_by_key(|id| lengths[*id]);
    let bin_size = (ids.len() / MOST_BINS).max(FEWEST_SENTENCES);
    let mut remaining = ids.len();
    let mut bins: Vec<Vec<usize>> = Vec::new();
    for equally_long in ids.chunk_by(|a, b| lengths[*a] == lengths[*b]) {
        let too_few_remain = remaining < FEWEST_SENTENCES;
        match bins.last_mut() {
            Some(last) if last.len() < bin_size || too_few_remain => last.extend(equally_long),
            _ => bins.push(equally_long.to_vec()),
        }
        remaining -= equally_long.len();
    }
    bins
}
