use std::collections::{BTreeMap, BTreeSet};

use pipe_messages::{Error, Result, words};
use pipe_text::{Metric, Resampled};
use serde::Serialize;
use serde_json::Value;

use super::systems::System;
use crate::screen;

#[derive(Serialize)]
pub struct Findings {
    pub sentences: usize,
    pub samples: u64,
    pub signatures: BTreeMap<Metric, String>,
    /// Those that differ among the pipelines, with a value for each system.
    pub settings: BTreeMap<String, Vec<Value>>,
    /// The baseline comes first.
    pub systems: Vec<Compared>,
}

#[derive(Serialize)]
pub struct Compared {
    pub name: String,
    #[serde(skip)]
    pub is_pipeline: bool,
    pub seeds: Vec<u64>,
    pub scores: BTreeMap<Metric, Estimate>,
    pub published: BTreeMap<String, f64>,
    pub changed: Vec<Change>,
}

#[derive(Serialize)]
pub struct Estimate {
    /// The mean over the seeds.
    pub score: f64,
    pub by_seed: Vec<f64>,
    /// The sample standard deviation over the seeds.
    pub spread: Option<f64>,
    /// Half the width of the 95% interval over test sets.
    pub margin: f64,
    /// From the baseline, on the seeds that both have, if there are any.
    pub difference: Option<f64>,
    pub p_value: Option<f64>,
}

/// A sentence under each side's first seed.
#[derive(Serialize)]
pub struct Change {
    pub id: usize,
    /// In the first metric.
    pub difference: f64,
    pub source: Option<String>,
    pub reference: String,
    pub baseline: String,
    pub hypothesis: String,
}

impl Findings {
    pub fn of(systems: &[System], wanted: &[Metric], samples: u64, changes: usize) -> Result<Self> {
        let (baseline, test_set) = (&systems[0], &systems[0].trainings[0].1);
        if test_set.hypotheses.is_empty() {
            return Err(Error::usage("there are no lines to score"));
        }
        let metrics = BTreeSet::from_iter(
            if wanted.is_empty() {
                &baseline.metrics
            } else {
                wanted
            }
            .iter()
            .copied(),
        );
        let first_metric = *metrics.first().expect("a system has a metric");
        let signature = |system: &System, metric: Metric| {
            system
                .scorer
                .signature(metric, test_set.reference_count())
                .map_err(|error| error.within(&system.name))
        };
        let signatures = metrics
            .iter()
            .map(|metric| Ok((*metric, signature(baseline, *metric)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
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
        baseline
            .scorer
            .caution(
                &Vec::from_iter(metrics.clone()),
                test_set.references.iter().flatten(),
            )
            .inspect(|caution| screen::warning(caution));

        let mut compared: Vec<_> = systems
            .iter()
            .map(|system| Compared::new(system, baseline, first_metric, changes))
            .collect::<Result<_>>()?;
        for metric in metrics {
            let trainings: Vec<_> = systems
                .iter()
                .map(|system| system.resampled(metric, samples))
                .collect::<Result<_>>()?;
            let mean = |place: usize, seeds: &[Option<u64>]| {
                let own = systems[place].seeds().zip(&trainings[place]);
                let chosen = own.filter(|(seed, _)| seeds.is_empty() || seeds.contains(seed));
                Resampled::mean(&chosen.map(|(_, training)| training).collect::<Vec<_>>())
            };
            for (place, system) in systems.iter().enumerate() {
                // Another seed's luck must not pass for a difference.
                let shared: Vec<_> = system
                    .seeds()
                    .filter(|seed| baseline.seeds().any(|other| other == *seed))
                    .collect();
                let paired = (place > 0).then(|| [mean(place, &shared), mean(0, &shared)]);
                let by_seed = trainings[place]
                    .iter()
                    .map(|training| training.score)
                    .collect();
                compared[place]
                    .scores
                    .insert(metric, Estimate::new(&mean(place, &[]), by_seed, paired));
            }
        }
        Ok(Self {
            sentences: test_set.hypotheses.len(),
            samples,
            signatures,
            settings: differences(systems),
            systems: compared,
        })
    }
}

impl System {
    fn seeds(&self) -> impl Iterator<Item = Option<u64>> {
        self.trainings.iter().map(|(seed, _)| *seed)
    }

    fn resampled(&self, metric: Metric, samples: u64) -> Result<Vec<Resampled>> {
        let counts = self.trainings.iter().map(|(_, text)| {
            self.scorer
                .counts(metric, &text.hypotheses, &text.references)
        });
        counts
            .map(|counts| Ok(Resampled::new(metric, &counts?, samples)))
            .collect()
    }
}

fn require_same_test_set(baseline: &System, system: &System) -> Result<()> {
    let expected = &baseline.trainings[0].1;
    for (_, found) in &system.trainings {
        let sources_differ = |row: usize| {
            found
                .sources
                .get(row)
                .zip(expected.sources.get(row))
                .is_some_and(|(a, b)| a != b)
        };
        let problem = if found.references.len() != expected.references.len() {
            format!(
                "they have {} and {}",
                words::number(expected.references.len()),
                words::count(found.references.len(), "sentence")
            )
        } else if let Some(row) = (0..found.references.len())
            .find(|row| found.references[*row] != expected.references[*row] || sources_differ(*row))
        {
            format!("they differ at line {}", row + 1)
        } else {
            continue;
        };
        return Err(Error::usage(format!(
            "{} and {} have different test sets: {problem}",
            baseline.name, system.name
        ))
        .remedy("scores compare only on the same sentences and references"));
    }
    Ok(())
}

fn differences(systems: &[System]) -> BTreeMap<String, Vec<Value>> {
    let pipelines: Vec<_> = systems
        .iter()
        .map(|system| &system.settings)
        .filter(|settings| !settings.is_empty())
        .collect();
    let names = pipelines.iter().flat_map(|settings| settings.keys());
    let differing = names.filter(|name| {
        pipelines
            .iter()
            .any(|settings| settings.get(*name) != pipelines[0].get(*name))
    });
    let values = |name| {
        systems
            .iter()
            .map(|system| system.settings.get(name).cloned().unwrap_or_default())
            .collect()
    };
    differing.map(|name| (name.clone(), values(name))).collect()
}

impl Estimate {
    fn new(own: &Resampled, by_seed: Vec<f64>, paired: Option<[Resampled; 2]>) -> Self {
        let squares: f64 = by_seed
            .iter()
            .map(|score| (score - own.score).powi(2))
            .sum();
        Self {
            score: own.score,
            spread: (by_seed.len() > 1).then(|| (squares / (by_seed.len() - 1) as f64).sqrt()),
            by_seed,
            margin: own.margin(),
            difference: paired
                .as_ref()
                .map(|[own, baseline]| own.score - baseline.score),
            p_value: paired.map(|[own, baseline]| own.p_value(&baseline)),
        }
    }
}

impl Compared {
    fn new(system: &System, baseline: &System, metric: Metric, changes: usize) -> Result<Self> {
        let (own, other) = (&system.trainings[0].1, &baseline.trainings[0].1);
        let change = |id: usize| {
            let score = |text: &str| system.scorer.sentence(metric, text, &own.references[id]);
            Ok(Change {
                id,
                difference: score(&own.hypotheses[id])? - score(&other.hypotheses[id])?,
                source: own.sources.get(id).or(other.sources.get(id)).cloned(),
                reference: own.references[id][0].clone(),
                baseline: other.hypotheses[id].clone(),
                hypothesis: own.hypotheses[id].clone(),
            })
        };
        let differing = (0..own.hypotheses.len())
            .filter(|id| changes > 0 && own.hypotheses[*id] != other.hypotheses[*id]);
        let mut changed: Vec<Change> = differing.map(change).collect::<Result<_>>()?;
        changed.sort_by(|a, b| b.difference.abs().total_cmp(&a.difference.abs()));
        changed.truncate(changes);
        let seeds = system.seeds().flatten().collect();
        Ok(Self {
            name: system.name.clone(),
            is_pipeline: !system.settings.is_empty(),
            seeds,
            scores: BTreeMap::new(),
            published: system.published.clone(),
            changed,
        })
    }
}
