//! Checks that systems can be compared, and does the statistics: means over seeds, and the paired
//! bootstrap.

use std::collections::BTreeMap;

use pipe_messages::{Error, Result, words};
use pipe_stages::Translated;
use pipe_text::{Metric, Resampled};

use super::findings::{ChangedSentence, ComparedSystem, ExtraScore, Findings, ScoreEstimate};
use super::settings::differing_settings;
use super::system::System;

/// What to compute in a comparison.
pub struct CompareOptions {
    /// The metrics to compare by. If it is empty, the baseline's own are used.
    pub metrics: Vec<Metric>,
    /// How many bootstrap samples of the test set to draw.
    pub samples: u64,
    /// How many of the sentences that changed most to return for each system.
    pub changed_sentences: usize,
}

/// Compares each system with the first, the baseline. All must have the same test set and be scored
/// alike.
pub fn compare(systems: &[System], options: &CompareOptions) -> Result<Findings> {
    let Some(baseline) = systems.first() else {
        return Err(Error::usage("there are no systems to compare"));
    };
    let test_set = baseline.first_text();
    if test_set.hypotheses.is_empty() {
        return Err(Error::usage("there are no lines to score"));
    }
    let mut metrics = if options.metrics.is_empty() {
        baseline.metrics.clone()
    } else {
        options.metrics.clone()
    };
    metrics.sort();
    metrics.dedup();

    let signatures = shared_signatures(systems, &metrics)?;
    let mut warnings = Vec::new();
    for system in systems {
        let hypotheses = &system.first_text().hypotheses;
        let references = test_set.references.iter().flatten();
        warnings.extend(system.scorer.cautions(&metrics, hypotheses, references));
    }
    warnings.sort();
    warnings.dedup();

    let mut compared: Vec<ComparedSystem> = Vec::new();
    for system in systems {
        compared.push(ComparedSystem {
            name: system.name.clone(),
            is_pipeline: system.is_pipeline(),
            seeds: system.seeds().into_iter().flatten().collect(),
            scores: BTreeMap::new(),
            extra: extra_scores(system, compared.first()),
            published: system.published.clone(),
            changed: most_changed(system, baseline, metrics[0], options.changed_sentences)?,
        });
    }
    for metric in metrics {
        let estimates = estimate_scores(systems, metric, options.samples)?;
        for (system, estimate) in compared.iter_mut().zip(estimates) {
            system.scores.insert(metric, estimate);
        }
    }
    let settings: Vec<_> = systems.iter().map(|system| &system.settings).collect();
    Ok(Findings {
        sentences: test_set.hypotheses.len(),
        samples: options.samples,
        signatures,
        settings: differing_settings(&settings),
        systems: compared,
        warnings,
    })
}

/// Returns the means of the user's own metrics that all of a system's trainings have.
fn extra_scores(
    system: &System,
    baseline: Option<&ComparedSystem>,
) -> BTreeMap<String, ExtraScore> {
    let mut scores = BTreeMap::new();
    for name in system.trainings[0].extra.keys() {
        let trainings = system.trainings.iter();
        let by_seed: Option<Vec<f64>> = trainings.map(|one| one.extra.get(name).copied()).collect();
        let Some(by_seed) = by_seed else {
            continue;
        };
        let score = by_seed.iter().sum::<f64>() / by_seed.len() as f64;
        let of_baseline = baseline.and_then(|baseline| baseline.extra.get(name));
        let extra = ExtraScore {
            score,
            spread: standard_deviation(&by_seed, score),
            difference: of_baseline.map(|baseline| score - baseline.score),
            by_seed,
        };
        scores.insert(name.clone(), extra);
    }
    scores
}

/// Returns each metric's signature, after checking that every system has the baseline's test set
/// and signatures.
fn shared_signatures(systems: &[System], metrics: &[Metric]) -> Result<BTreeMap<Metric, String>> {
    let baseline = &systems[0];
    let reference_count = baseline.first_text().reference_count();
    let signature = |system: &System, metric: Metric| {
        let signature = system.scorer.signature(metric, reference_count);
        signature.map_err(|error| error.within(&system.name))
    };
    let mut signatures = BTreeMap::new();
    for metric in metrics {
        signatures.insert(*metric, signature(baseline, *metric)?);
    }
    for system in systems {
        require_same_test_set(baseline, system)?;
        for (metric, expected) in &signatures {
            let found = signature(system, *metric)?;
            if found != *expected {
                return Err(Error::usage(format!(
                    "{} is scored as {expected}, and {} as {found}",
                    baseline.name, system.name
                ))
                .remedy("give them the same `score` settings, for one with --set"));
            }
        }
    }
    Ok(signatures)
}

fn require_same_test_set(baseline: &System, system: &System) -> Result<()> {
    for training in &system.trainings {
        if let Some(difference) = test_set_difference(baseline.first_text(), &training.text) {
            return Err(Error::usage(format!(
                "{} and {} have different test sets: {difference}",
                baseline.name, system.name
            ))
            .remedy("scores compare only on the same sentences and references"));
        }
    }
    Ok(())
}

/// Says how two test sets differ, if they do. Sources count only where both sides know them.
fn test_set_difference(expected: &Translated, found: &Translated) -> Option<String> {
    let sentences = found.references.len();
    if sentences != expected.references.len() {
        return Some(format!(
            "they have {} and {}",
            words::number(expected.references.len()),
            words::count(sentences, "sentence")
        ));
    }
    for row in 0..sentences {
        let sources = found.sources.get(row).zip(expected.sources.get(row));
        let sources_differ = sources.is_some_and(|(found, expected)| found != expected);
        if sources_differ || found.references[row] != expected.references[row] {
            return Some(format!("they differ at id {row}"));
        }
    }
    None
}

/// Returns the `count` sentences whose scores differ most between a system and the baseline.
fn most_changed(
    system: &System,
    baseline: &System,
    metric: Metric,
    count: usize,
) -> Result<Vec<ChangedSentence>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let text = system.first_text();
    let baseline_text = baseline.first_text();
    let mut changed = Vec::new();
    for (id, hypothesis) in text.hypotheses.iter().enumerate() {
        let baseline_hypothesis = &baseline_text.hypotheses[id];
        if hypothesis == baseline_hypothesis {
            continue;
        }
        let references = &text.references[id];
        let score = |translation: &str| system.scorer.sentence(metric, translation, references);
        let source = text.sources.get(id).or(baseline_text.sources.get(id));
        changed.push(ChangedSentence {
            id,
            difference: score(hypothesis)? - score(baseline_hypothesis)?,
            source: source.cloned(),
            reference: references[0].clone(),
            baseline: baseline_hypothesis.clone(),
            hypothesis: hypothesis.clone(),
        });
    }
    changed.sort_by(|a, b| b.difference.abs().total_cmp(&a.difference.abs()));
    changed.truncate(count);
    Ok(changed)
}

/// Returns each system's score by one metric. All but the baseline's are also tested against the
/// baseline's.
fn estimate_scores(systems: &[System], metric: Metric, samples: u64) -> Result<Vec<ScoreEstimate>> {
    let mut bootstraps = Vec::new();
    for system in systems {
        bootstraps.push(Bootstrap::of(system, metric, samples)?);
    }
    let baseline = &bootstraps[0];
    let mut estimates = vec![baseline.estimate()];
    for bootstrap in &bootstraps[1..] {
        estimates.push(bootstrap.estimate_against(baseline));
    }
    Ok(estimates)
}

/// A system's scores, by one metric, on the test set and on its bootstrap samples.
struct Bootstrap {
    /// The seed of each training.
    seeds: Vec<Option<u64>>,
    /// The scores of each training.
    trainings: Vec<Resampled>,
}

impl Bootstrap {
    fn of(system: &System, metric: Metric, samples: u64) -> Result<Self> {
        let scorer = &system.scorer;
        let mut trainings = Vec::new();
        for training in &system.trainings {
            let text = &training.text;
            let counts = scorer.counts(metric, &text.hypotheses, &text.references)?;
            trainings.push(Resampled::new(metric, &counts, samples));
        }
        Ok(Self {
            seeds: system.seeds(),
            trainings,
        })
    }

    /// Returns the mean over the trainings that have one of `seeds`.
    fn mean_over(&self, seeds: &[Option<u64>]) -> Resampled {
        let mut chosen = Vec::new();
        for (seed, training) in self.seeds.iter().zip(&self.trainings) {
            if seeds.contains(seed) {
                chosen.push(training);
            }
        }
        Resampled::mean(&chosen)
    }

    /// Returns the mean over the seeds that `other` also has, or over all if there is no such seed.
    ///
    /// The luck of a seed that only one side has must not pass for a difference between the
    /// systems.
    fn mean_paired_with(&self, other: &Self) -> Resampled {
        let shares_a_seed = self.seeds.iter().any(|seed| other.seeds.contains(seed));
        if shares_a_seed {
            self.mean_over(&other.seeds)
        } else {
            self.mean_over(&self.seeds)
        }
    }

    fn estimate(&self) -> ScoreEstimate {
        let mean = self.mean_over(&self.seeds);
        let trainings = self.trainings.iter();
        let by_seed: Vec<f64> = trainings.map(|training| training.score).collect();
        ScoreEstimate {
            score: mean.score,
            spread: standard_deviation(&by_seed, mean.score),
            by_seed,
            margin: mean.margin(),
            difference: None,
            p_value: None,
        }
    }

    fn estimate_against(&self, baseline: &Self) -> ScoreEstimate {
        let mean = self.mean_paired_with(baseline);
        let baseline_mean = baseline.mean_paired_with(self);
        ScoreEstimate {
            difference: Some(mean.score - baseline_mean.score),
            p_value: Some(mean.p_value(&baseline_mean)),
            ..self.estimate()
        }
    }
}

/// Returns the sample standard deviation of `scores` about their `mean`, if there are at least two.
fn standard_deviation(scores: &[f64], mean: f64) -> Option<f64> {
    if scores.len() < 2 {
        return None;
    }
    let squares: f64 = scores.iter().map(|score| (score - mean).powi(2)).sum();
    Some((squares / (scores.len() - 1) as f64).sqrt())
}
