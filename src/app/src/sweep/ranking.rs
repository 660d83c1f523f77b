//! Orders variants by their results on the dev set.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use pipe_runner::{Family, Pipeline};
use pipe_stages::metrics::Scores;
use pipe_store::Store;

use super::dev_score::{DevMetric, MemberResults};

/// Some variants of a pipeline, best first.
pub struct Ranking {
    /// What they are ranked by. It is the first measure that all variants with results have.
    pub metric: Option<DevMetric>,
    pub variants: Vec<RankedVariant>,
    /// Reasons to doubt the order, as sentences for the user.
    pub cautions: Vec<String>,
}

/// One variant. Each figure is the mean over its seeds.
pub struct RankedVariant {
    /// Its place from 1, which equal results share. It is unset if it has no dev result.
    pub rank: Option<usize>,
    pub name: String,
    /// The id of each seed's run.
    pub runs: Vec<String>,
    /// How many updates its training had.
    pub updates: Option<u64>,
    /// Its result by the ranking's metric, if all its seeds have one.
    pub dev: Option<f64>,
    /// Its scores on the test set, which have no part in the order.
    pub test: Scores,
}

/// The results of each seed of one variant.
struct VariantResults {
    name: String,
    members: Vec<MemberResults>,
}

impl Ranking {
    /// Ranks the variants to which the `pipelines` belong.
    pub fn of(pipelines: &[Pipeline], store: &Store) -> Self {
        Self::in_groups(&[pipelines], store)
    }

    /// Ranks each group's variants, and puts them before those of all later groups.
    pub(super) fn in_groups(groups: &[&[Pipeline]], store: &Store) -> Self {
        let groups: Vec<_> = groups.iter().map(|group| read(group, store)).collect();
        let mut members: Vec<&MemberResults> = Vec::new();
        members.extend(groups.iter().flatten().flat_map(|variant| &variant.members));
        members.retain(|member| !member.dev.is_empty());

        let mut ranking = Self {
            metric: shared_metric(&members),
            variants: Vec::new(),
            cautions: Vec::new(),
        };
        for group in &groups {
            ranking.append(group);
        }
        ranking.cautions = ranking.find_cautions(&members);
        ranking
    }

    /// Returns whether any variant has a result to show.
    pub fn has_results(&self) -> bool {
        let has_any = |one: &RankedVariant| one.updates.is_some() || !one.test.0.is_empty();
        self.variants.iter().any(has_any)
    }

    fn append(&mut self, group: &[VariantResults]) {
        let mut sorted: Vec<_> = group.iter().map(|one| one.summarise(self.metric)).collect();
        sorted.sort_by(|one, other| self.compare(one.dev, other.dev));
        let mut previous: Option<(f64, usize)> = None;
        for mut variant in sorted {
            if let Some(dev) = variant.dev {
                let rank = match previous {
                    Some((equal, rank)) if equal == dev => rank,
                    _ => self.variants.len() + 1,
                };
                variant.rank = Some(rank);
                previous = Some((dev, rank));
            }
            self.variants.push(variant);
        }
    }

    /// Puts the better result first, and a missing one last.
    fn compare(&self, one: Option<f64>, other: Option<f64>) -> Ordering {
        let (Some(metric), Some(one), Some(other)) = (self.metric, one, other) else {
            return one.is_none().cmp(&other.is_none());
        };
        if metric.is_lower_better() {
            one.total_cmp(&other)
        } else {
            other.total_cmp(&one)
        }
    }

    fn find_cautions(&self, members: &[&MemberResults]) -> Vec<String> {
        let Some(metric) = self.metric else {
            return vec![
                "the variants are not ranked, since they have no results on a dev set".into(),
            ];
        };
        let mut cautions = Vec::new();
        let tokenizers_differ = members
            .iter()
            .any(|one| one.tokenizer != members[0].tokenizer);
        if metric == DevMetric::Perplexity && tokenizers_differ {
            let caution = "perplexities of different vocabularies do not compare; \
                           rank by BLEU with --set train.dev_bleu=true";
            cautions.push(caution.to_owned());
        }
        let is_tie =
            |pair: &[RankedVariant]| pair[0].rank.is_some() && pair[0].rank == pair[1].rank;
        if !matches!(metric, DevMetric::Scored(_)) && self.variants.windows(2).any(is_tie) {
            let caution = "variants that share a training share its rank; to tell them apart, \
                           score the dev set with --set decode.inputs.text=corpus:dev";
            cautions.push(caution.to_owned());
        }
        cautions
    }
}

/// Reads the results of the pipelines, in which the seeds of each variant follow each other.
fn read(pipelines: &[Pipeline], store: &Store) -> Vec<VariantResults> {
    let mut variants = Vec::new();
    for seeds in pipelines.chunk_by(|one, other| one.variant() == other.variant()) {
        variants.push(VariantResults {
            name: seeds[0].variant().unwrap_or(Family::BASE).to_owned(),
            members: seeds
                .iter()
                .map(|one| MemberResults::of(one, store))
                .collect(),
        });
    }
    variants
}

fn shared_metric(members: &[&MemberResults]) -> Option<DevMetric> {
    let mut candidates = members.first()?.dev.keys().copied();
    candidates.find(|metric| members.iter().all(|member| member.dev.contains_key(metric)))
}

impl VariantResults {
    fn summarise(&self, metric: Option<DevMetric>) -> RankedVariant {
        let first = &self.members[0];
        let mut test = BTreeMap::new();
        for name in first.test.0.keys() {
            let score = self.mean(|member| member.test.0.get(name).copied());
            test.extend(score.map(|score| (name.clone(), score)));
        }
        RankedVariant {
            rank: None,
            name: self.name.clone(),
            runs: self
                .members
                .iter()
                .filter_map(|one| one.run_id.clone())
                .collect(),
            updates: first.updates,
            dev: self.mean(|member| member.dev.get(&metric?).copied()),
            test: Scores(test),
        }
    }

    /// Returns the mean of a figure over the seeds, unless one of them lacks it.
    fn mean(&self, figure: impl Fn(&MemberResults) -> Option<f64>) -> Option<f64> {
        let sum: Option<f64> = self.members.iter().map(figure).sum();
        Some(sum? / self.members.len() as f64)
    }
}
