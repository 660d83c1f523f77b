//! Ranks as threads, against one learner that has all rows.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use pipe_messages::Result;
use pipe_ops::{Collective, Portable};

use super::*;
use crate::buckets::Buckets;
use crate::trainer::{Joinable, Training};
use crate::{Adam, Batch, Origin, Trainer};

struct Trained {
    /// Each update's loss and gradient norm.
    curve: Vec<f32>,
    /// Adam's, which follow the gradients without magnifying their rounding.
    means: Vec<f32>,
    values: Vec<f32>,
    was_split: bool,
}

struct Case {
    config: Config,
    text: Vec<Vec<u32>>,
    micro_batch_tokens: usize,
    frozen: Vec<String>,
}

impl Case {
    fn new(config: Config, pairs: usize) -> Self {
        Self {
            config,
            text: sentences(2 * pairs, 6),
            micro_batch_tokens: usize::MAX,
            frozen: Vec::new(),
        }
    }

    /// By rank.
    fn train<B: Backend>(&self, count: usize, backend: impl Fn(usize) -> B + Sync) -> Vec<Trained> {
        let Self {
            config,
            text,
            micro_batch_tokens,
            frozen,
        } = self;
        let first = Batch::shared(&pairs(text), config, *micro_batch_tokens, count);
        let rank = |ranks: Arc<dyn pipe_machine::Ranks>| {
            let origin = Origin::Fresh {
                config: config.clone(),
                seed: 1,
            };
            let mut training = Training::new(backend(ranks.rank()), origin, frozen).unwrap();
            if count > 1 {
                training.join(&ranks).unwrap();
            }
            let own = (ranks.rank() > 0)
                .then(|| Batch::from_rows(&first.rows, config, (ranks.rank(), count)));
            for update in 1..4 {
                let step = Adam {
                    learning_rate: 0.003,
                    update,
                    clip_norm: Some(1.0),
                    weight_decay: 0.1,
                };
                training
                    .update(
                        own.as_ref().unwrap_or(&first),
                        Regularisation { update, ..NOISE },
                        step,
                    )
                    .unwrap();
            }
            let curve = training
                .measurements()
                .unwrap()
                .into_iter()
                .flat_map(|one| [one.loss, one.nll, one.grad_norm]);
            let state = training.state().unwrap();
            Trained {
                curve: curve.map(|value| value as f32).collect(),
                means: state.moments[0].to_vec(),
                values: state.values.to_vec(),
                was_split: training.split_tokens().is_some(),
            }
        };
        std::thread::scope(|scope| {
            let all = pipe_ranks::in_process(count, std::time::Duration::from_secs(600), |error| {
                panic!("{error}")
            })
            .into_iter();
            let threads: Vec<_> = all.map(|ranks| scope.spawn(|| rank(ranks))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    }

    #[track_caller]
    fn assert_like_one<B: Backend>(
        &self,
        count: usize,
        backend: impl Fn(usize) -> B + Sync,
    ) -> Vec<Trained> {
        let (alone, ranks) = (
            self.train(1, |_| cpu(1)).remove(0),
            self.train(count, backend),
        );
        assert_close(&ranks[0].curve, &alone.curve, 1e-5);
        assert_close(&ranks[0].means, &alone.means, 1e-4);
        assert!(
            ranks
                .iter()
                .all(|rank| rank.values == ranks[0].values && rank.curve == ranks[0].curve)
        );
        ranks
    }
}

#[test]
fn any_number_of_ranks_takes_the_steps_of_one_on_every_back_end() {
    for (config, count) in configs().into_iter().zip([2, 3, 5]) {
        let case = Case::new(config, 11);
        case.assert_like_one(count, |_| cpu(1));
        case.assert_like_one(count, |_| Portable::on_cpu());
        case.assert_like_one(count, |_| cuda(Precision::F32, 1 << 30));
        Case {
            micro_batch_tokens: 8,
            ..case
        }
        .assert_like_one(count, |rank| cpu(1 + rank));
    }
}

#[test]
fn ranks_without_rows_change_nothing() {
    let case = Case::new(config(2), 1);
    assert!(
        Batch::shared(&pairs(&case.text), &case.config, 99, 3)
            .pieces
            .is_empty()
    );
    case.assert_like_one(3, |_| cpu(1));
    case.assert_like_one(3, |_| Portable::on_cpu());
    case.assert_like_one(3, |_| cuda(Precision::F32, 1 << 30));
}

#[test]
fn frozen_parts_stay_out_of_the_sums() {
    let frozen = ["encoder.layers.1", "decoder.layers.0"]
        .map(String::from)
        .into();
    Case {
        frozen,
        ..Case::new(config(2), 9)
    }
    .assert_like_one(2, |_| cpu(1));
}

#[test]
fn one_rank_may_run_out_of_memory_and_start_its_rows_again() {
    let case = Case::new(
        Config {
            d_model: 32,
            d_ff: 48,
            ..config(1)
        },
        80,
    );
    for spare in [150_000, 300_000, 450_000] {
        let free = [1 << 30, 18 * case.config.parameters() + spare];
        let ranks = case.assert_like_one(2, |rank| cuda(Precision::F32, free[rank]));
        assert_eq!(
            [ranks[0].was_split, ranks[1].was_split],
            [false, true],
            "{spare}"
        );
    }
}

/// Keeps the whole gradient as it stood when each part was handed over.
#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<Sighting>>>);
type Sighting = (Range<usize>, Vec<f32>);

impl Collective<<Cpu as Backend>::ParameterBuffer> for Witness {
    fn name(&self) -> &'static str {
        "witness"
    }

    fn start(
        &mut self,
        gradients: &<Cpu as Backend>::ParameterBuffer,
        part: Range<usize>,
    ) -> Result<()> {
        self.0.lock().unwrap().push((part, gradients.to_vec()));
        Ok(())
    }

    fn finish(&mut self, _: &mut <Cpu as Backend>::ParameterBuffer) -> Result<()> {
        Ok(())
    }
}

#[test]
fn buckets_leave_complete_while_the_backward_pass_goes_on_and_cover_each_value_once() {
    // Wide, so that the layers outweigh the learned positions, as in a real model.
    for config in configs().map(|config| Config {
        d_ff: 900,
        ..config
    }) {
        let (model, witness, text) = (
            model(cpu(1), &config, &noisy_values(&config)),
            Witness::default(),
            sentences(8, 1),
        );
        let (whole, batch) = (
            0..model.layout.length,
            Batch::new(&pairs(&text), &config, usize::MAX),
        );
        let mut buckets = Buckets::new(
            Box::new(witness.clone()),
            &model.layout,
            std::slice::from_ref(&whole),
        );
        let mut gradients = model.backend.flat(whole.end, |_| Ok(())).unwrap();
        let pass = model.pass(&model.backend, NOISE);
        pass.add_gradient(&batch.pieces[0], 1.0, &mut gradients, Some(&mut buckets))
            .unwrap();
        buckets.finish(&mut gradients).unwrap();
        let (seen, first) = (witness.0.lock().unwrap(), model.layout.layers().start);
        assert!(
            seen.iter()
                .all(|(part, then)| then[part.clone()] == gradients[part.clone()])
        );
        let early = seen.iter().filter(|(_, then)| then[first] == 0.0).count();
        assert!(
            gradients[first] != 0.0 && early >= 3,
            "{early} of {}",
            seen.len()
        );
        let mut covered: Vec<_> = seen.iter().flat_map(|(part, _)| part.clone()).collect();
        covered.sort_unstable();
        assert!(covered.into_iter().eq(whole));
    }
}
