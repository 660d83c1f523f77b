//! Where a model does well and badly: its score by the source's length, and its best and worst sentences.

use pipe_messages::Result;
use pipe_stages::Translated;
use pipe_text::{Metric, Scorer};
use serde_json::{Value, json};

const EXAMPLES: usize = 5;
const MOST_BINS: usize = 8;
/// A score of fewer sentences is noise, so a bin grows until it has this many.
const FEWEST_SENTENCES: usize = 20;

pub fn of(text: &Translated, scorer: &Scorer, metric: Metric) -> Result<Value> {
    let counts = scorer.counts(metric, &text.hypotheses, &text.references)?;
    let lengths: Vec<usize> = text
        .sources
        .iter()
        .map(|source| source.split_whitespace().count())
        .collect();
    let bin = |rows: &Vec<usize>| {
        let score = metric.of_sums(rows.iter().map(|row| &counts[*row]));
        json!({"from": lengths[rows[0]], "to": lengths[rows[rows.len() - 1]], "sentences": rows.len(), "score": score})
    };
    let score = |row: usize| {
        Ok((
            row,
            scorer.sentence(metric, &text.hypotheses[row], &text.references[row])?,
        ))
    };
    let mut ranked: Vec<_> = (0..lengths.len()).map(score).collect::<Result<_>>()?;
    // Among equal scores, a long sentence shows more than a short one.
    ranked.sort_by_key(|(row, _)| std::cmp::Reverse(lengths[*row]));
    let mut first = |sign: f64| -> Vec<Value> {
        ranked.sort_by(|one, other| (sign * one.1).total_cmp(&(sign * other.1)));
        let example = |&(id, score): &(usize, f64)| {
            let (source, hypothesis, reference) = (
                &text.sources[id],
                &text.hypotheses[id],
                &text.references[id][0],
            );
            json!({"id": id, "score": score, "source": source, "hypothesis": hypothesis, "reference": reference})
        };
        ranked.iter().take(EXAMPLES).map(example).collect()
    };
    let by_length: Vec<_> = bins(&lengths).iter().map(bin).collect();
    Ok(json!({"metric": metric, "by_length": by_length, "best": first(-1.0), "worst": first(1.0)}))
}

/// Rows in about equal shares, shortest first. No length lies in two bins.
fn bins(lengths: &[usize]) -> Vec<Vec<usize>> {
    let mut rows: Vec<usize> = (0..lengths.len()).collect();
    rows.sort_by_key(|row| lengths[*row]);
    let (share, mut left, mut bins) = (
        (rows.len() / MOST_BINS).max(FEWEST_SENTENCES),
        rows.len(),
        Vec::<Vec<_>>::new(),
    );
    for alike in rows.chunk_by(|one, other| lengths[*one] == lengths[*other]) {
        match bins.last_mut() {
            Some(open) if open.len() < share || left < FEWEST_SENTENCES => open.extend(alike),
            _ => bins.push(alike.to_vec()),
        }
        left -= alike.len();
    }
    bins
}
