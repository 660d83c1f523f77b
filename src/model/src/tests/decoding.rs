use pipe_messages::Result;
use pipe_ops::{Candidate, Portable};

use super::*;
use crate::search::{Extension, NextTokens};
use crate::{Hypothesis, LengthPenalty, Network, Sampling, Search, Stop};

/// Gives the log-probabilities of EOS and of the other tokens, for a whole prefix.
struct ByPrefix<F> {
    next: F,
    prefixes: Vec<Vec<u32>>,
}

impl<F: Fn(&[u32]) -> Vec<Candidate>> NextTokens for ByPrefix<F> {
    fn step(&mut self, extensions: &[Extension], others: usize) -> Result<Vec<Candidate>> {
        let grow = |new: &Extension| {
            new.parent.map_or(vec![], |row| {
                [&self.prefixes[row][..], &[new.token]].concat()
            })
        };
        self.prefixes = extensions.iter().map(grow).collect();
        let row = |prefix: &Vec<u32>| {
            let mut candidates = (self.next)(prefix);
            candidates[1..].sort_by(|a, b| b.log_prob.total_cmp(&a.log_prob));
            candidates.resize(
                1 + others,
                Candidate {
                    token: 0,
                    log_prob: f32::NEG_INFINITY,
                },
            );
            candidates
        };
        Ok(self.prefixes.iter().flat_map(row).collect())
    }
}

/// `next` lists EOS first, then tokens 3, 4 and so on.
fn search_by_prefix(
    search: Search,
    source_length: usize,
    next: impl Fn(&[u32]) -> Vec<f32>,
) -> Hypothesis {
    let next = |prefix: &[u32]| {
        (2..)
            .zip(next(prefix))
            .map(|(token, log_prob)| Candidate { token, log_prob })
            .collect()
    };
    let search = search.checked().unwrap();
    search
        .run(
            &mut ByPrefix {
                next,
                prefixes: Vec::new(),
            },
            &[search.longest(source_length)],
            1,
        )
        .unwrap()
        .remove(0)
}

fn searches() -> [Search; 4] {
    let gnmt = Search {
        extra_length: 4,
        ..Search::default()
    };
    let power = Search {
        length_penalty: LengthPenalty::Power,
        alpha: 1.0,
        ..gnmt
    };
    [
        gnmt,
        power,
        Search { beam: 1, ..gnmt },
        Search {
            beam: 12,
            min_length: 5,
            ..power
        },
    ]
}

#[test]
fn cached_decoding_equals_decoding_the_whole_prefix() {
    configs().into_iter().for_each(compare_with_whole_prefixes);
}

fn compare_with_whole_prefixes(config: Config) {
    let (values, sources) = (noisy_values(&config), sentences(4, 5));
    let networks: [&dyn Network; 2] = [
        &model(cpu(2), &config, &values),
        &model(Portable::on_cpu(), &config, &values),
    ];
    let whole = model(cpu(1), &config, &values);
    for (search, source) in searches().into_iter().zip(&sources) {
        let expected = search_by_prefix(search, source.len() + 1, |prefix| {
            let after = |token| {
                let target = [prefix, &[token]].concat();
                let batch = crate::Batch::new(
                    &[Pair {
                        source,
                        target: &target,
                    }],
                    &config,
                    usize::MAX,
                );
                -whole
                    .pass(&whole.backend, Default::default())
                    .losses(&batch.pieces[0])
                    .unwrap()[prefix.len()]
                .nll
            };
            (2..13).map(after).collect()
        });
        for network in networks {
            let found = network.search(&[source], &search, 13).unwrap().remove(0);
            let rescored = network
                .log_probs(&[Pair {
                    source,
                    target: &found.ids,
                }])
                .unwrap()[0];
            assert_eq!(found.ids, expected.ids);
            assert!(
                (found.log_prob - expected.log_prob).abs() < 1e-4
                    && (found.log_prob - rescored).abs() < 1e-4
            );
        }
    }
}

#[test]
fn a_sentence_is_translated_alike_alone_and_in_company() {
    let (config, mut sources) = (config(2), sentences(300, 6));
    sources.push(vec![5; 40]);
    let (network, sources): (_, Vec<&[u32]>) = (
        model(cpu(2), &config, &noisy_values(&config)),
        sources.iter().map(Vec::as_slice).collect(),
    );
    for search in searches() {
        let together = network.search(&sources, &search, 11).unwrap();
        for (source, expected) in sources.iter().zip(&together).step_by(20) {
            assert_eq!(
                network.search(&[source], &search, 11).unwrap()[0],
                *expected
            );
            assert!(
                expected.ids.len() <= source.len() + 4
                    && expected.ids.iter().all(|id| (3..11).contains(id))
            );
        }
    }
}

#[test]
fn ending_at_once_is_never_the_answer() {
    for search in searches().map(|search| Search {
        min_length: 0,
        ..search
    }) {
        assert_eq!(
            search_by_prefix(search, 3, |_| vec![-0.01, -5.0, -6.0]).ids,
            [3]
        );
    }
}

#[test]
fn the_exact_rule_waits_for_a_longer_winner() {
    // Length 2 at -1.0 scores -0.91, and length 7 at -1.2 scores -0.79.
    let next = |prefix: &[u32]| match prefix {
        [] => vec![-9.0, -1.0, -1.2],
        [3] | [4, 4, 4, 4, 4, 4] => vec![0.0, -20.0, -20.0],
        [4, ..] => vec![-9.0, -20.0, 0.0],
        _ => vec![-9.0, -20.0, -20.0],
    };
    let with = |beam, stop| {
        search_by_prefix(
            Search {
                beam,
                stop: Some(stop),
                ..Search::default()
            },
            3,
            next,
        )
        .ids
    };
    assert_eq!(with(2, Stop::Exact), [4; 6]);
    assert_eq!(with(2, Stop::Beam), [3]);
    assert_eq!([with(1, Stop::Exact), with(1, Stop::Beam)], [[3], [3]]);
}

#[test]
fn the_two_penalties_weigh_length_differently() {
    // At alpha 1, length 2 at -1 against length 4 at -1.5: gnmt gives -0.86 and -1, power -0.5 and -0.375.
    let next = |prefix: &[u32]| match prefix {
        [] => vec![-9.0, -1.0, -1.5],
        [3] | [4, 4, 4] => vec![0.0, -20.0, -20.0],
        _ => vec![-30.0, -20.0, if prefix[0] == 4 { 0.0 } else { -20.0 }],
    };
    let search = Search {
        alpha: 1.0,
        stop: Some(Stop::Exact),
        max_length: Some(5),
        ..Search::default()
    };
    assert_eq!(search_by_prefix(search, 3, next).ids, [3]);
    assert_eq!(
        search_by_prefix(
            Search {
                length_penalty: LengthPenalty::Power,
                ..search
            },
            3,
            next
        )
        .ids,
        [4; 3]
    );
}

#[test]
fn an_n_best_list_is_the_best_of_all_sequences() {
    let next = |prefix: &[u32]| {
        let mut random = Random::keyed(&prefix.iter().copied().map(u64::from).collect::<Vec<_>>());
        (0..3)
            .map(|_| -3.0 * random.unit() as f32)
            .collect::<Vec<_>>()
    };
    let search = Search {
        beam: 16,
        n_best: Some(5),
        max_length: Some(5),
        ..Search::default()
    };
    let sequences = (1..5).flat_map(|length| {
        (0..1 << length).map(move |bits| (0..length).map(|at| 3 + (bits >> at & 1)).collect())
    });
    let scored = |ids: Vec<u32>| {
        let steps = (0..=ids.len())
            .map(|at| f64::from(next(&ids[..at])[ids.get(at).map_or(0, |id| *id as usize - 2)]));
        (search.score(steps.sum(), ids.len() + 1), ids)
    };
    let mut all: Vec<_> = sequences.map(scored).collect();
    all.sort_by(|one, other| other.0.total_cmp(&one.0));
    let found = search_by_prefix(search, 3, next);
    let list: Vec<_> = [&found]
        .into_iter()
        .chain(&found.runners_up)
        .map(|own| &own.ids)
        .collect();
    assert_eq!(
        list,
        all[..5].iter().map(|(_, ids)| ids).collect::<Vec<_>>()
    );
}

#[test]
fn an_ensemble_takes_the_mean_of_its_members_probabilities_on_every_back_end() {
    fn check<B: Backend>(backend: impl Fn() -> B) {
        let [mut both, other] = [0, 2]
            .map(|place| configs()[place].clone())
            .map(|config| model(backend(), &config, &noisy_values(&config)));
        let (source, ends_at_once) = (
            &[5, 6, 7][..],
            &[Pair {
                source: &[5, 6, 7],
                target: &[],
            }],
        );
        let mean = [&both, &other]
            .map(|one| one.log_probs(ends_at_once).unwrap()[0].exp())
            .iter()
            .sum::<f64>()
            / 2.0;
        both.join(&other.config, |_, values| {
            values.copy_from_slice(&noisy_values(&other.config));
            Ok(())
        })
        .unwrap();
        assert!((both.log_probs(ends_at_once).unwrap()[0] - mean.ln()).abs() < 1e-5);
        for search in searches().into_iter().chain([Search {
            sample: Some(Sampling::default()),
            ..searches()[0]
        }]) {
            let found = both.search(&[source], &search, 13).unwrap().remove(0);
            assert!(
                (found.log_prob
                    - both
                        .log_probs(&[Pair {
                            source,
                            target: &found.ids
                        }])
                        .unwrap()[0])
                    .abs()
                    < 1e-4
            );
        }
    }
    check(|| cpu(2));
    check(Portable::on_cpu);
    check(|| cuda(Precision::F32, 1 << 30));
}

#[test]
fn a_first_token_is_sampled_as_often_as_it_is_likely() {
    let (config, source) = (config(1), &[5, 6][..]);
    let network = model(cpu(1), &config, &noisy_values(&config));
    let likelihood = |token| {
        let batch = crate::Batch::new(
            &[Pair {
                source,
                target: &[token],
            }],
            &config,
            usize::MAX,
        );
        (-2.0
            * network
                .pass(&network.backend, Default::default())
                .losses(&batch.pieces[0])
                .unwrap()[0]
                .nll)
            .exp()
    };
    let (expected, mut shares): (Vec<f32>, _) = ((3..13).map(likelihood).collect(), [0.0; 10]);
    for seed in 0..3000 {
        let search = Search {
            sample: Some(Sampling {
                seed,
                temperature: 0.5,
                top_k: None,
            }),
            max_length: Some(2),
            ..Search::default()
        };
        shares[network.search(&[source], &search, 13).unwrap()[0].ids[0] as usize - 3] +=
            expected.iter().sum::<f32>() / 3000.0;
    }
    assert_close(&shares, &expected, 0.08);
}
