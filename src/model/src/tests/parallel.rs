//! Ranks as threads, against one trainer that has all pairs.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use pipe_machine::Ranks;
use pipe_ops::{Activation, Backend, Portable, Precision};

use super::tiny_models::{
    AMPLE_BYTES, REGULARISATION, Trace, WITH_R_DROP, assert_close, config, configs, cpu, cuda,
    fresh_trainer, pairs, sentences, train_with,
};
use crate::memory::GPU_BYTES_PER_PARAMETER;
use crate::trainer::RankTrainer;
use crate::{Batch, Config, Optimiser, Regularisation, Trainer};

/// A training of three updates on one batch.
struct Case {
    config: Config,
    text: Vec<Vec<u32>>,
    micro_batch_tokens: usize,
    frozen: Vec<String>,
    optimiser: Optimiser,
    regularisation: Regularisation,
}

/// What one rank ended with.
struct Trained {
    trace: Trace,
    values: Vec<f32>,
    /// Whether a lack of memory made it split its micro-batches.
    was_split: bool,
}

impl Case {
    fn new(config: Config, pair_count: usize) -> Self {
        Self {
            config,
            text: sentences(2 * pair_count, 6),
            micro_batch_tokens: usize::MAX,
            frozen: Vec::new(),
            optimiser: Optimiser::Adam,
            regularisation: REGULARISATION,
        }
    }

    /// Trains with a thread for each rank, and returns the results in the order of the ranks.
    fn train_ranks<B: Backend>(
        &self,
        rank_count: usize,
        backend_of_rank: impl Fn(usize) -> B + Sync,
    ) -> Vec<Trained> {
        let timeout = Duration::from_secs(600);
        let all_ranks = pipe_ranks::in_process(rank_count, timeout, |error| panic!("{error}"));
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for ranks in &all_ranks {
                threads.push(scope.spawn(|| self.train_rank(ranks, backend_of_rank(ranks.rank()))));
            }
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap())
                .collect()
        })
    }

    fn train_rank<B: Backend>(&self, ranks: &Arc<dyn Ranks>, backend: B) -> Trained {
        let mut trainer = fresh_trainer(backend, &self.config, &self.frozen);
        if ranks.count() > 1 {
            trainer.join(ranks).unwrap();
        }
        let batch = self.batch_of(&**ranks);
        train_with(
            self.optimiser,
            self.regularisation,
            &mut trainer,
            &batch,
            1..4,
        );
        let trace = Trace::read(&mut trainer);
        Trained {
            trace,
            values: trainer.state().unwrap().values.into_owned(),
            was_split: trainer.split_tokens().is_some(),
        }
    }

    /// Returns a rank's share of the batch. A worker takes it from the payload that rank 0 would
    /// send.
    fn batch_of(&self, ranks: &dyn Ranks) -> Batch {
        let pairs = pairs(&self.text);
        let first = Batch::shared(&pairs, &self.config, self.micro_batch_tokens, ranks.count());
        if ranks.rank() == 0 {
            return first;
        }
        Batch::from_payload(first.payload(), &self.config, ranks.rank(), ranks.count())
    }

    /// Checks that the ranks agree with each other to the bit, and with a single trainer up to
    /// rounding.
    #[track_caller]
    fn assert_like_one<B: Backend>(
        &self,
        rank_count: usize,
        backend_of_rank: impl Fn(usize) -> B + Sync,
    ) -> Vec<Trained> {
        let alone = self.train_ranks(1, |_| cpu(1)).remove(0);
        let ranks = self.train_ranks(rank_count, backend_of_rank);
        let first = &ranks[0];
        assert_close(&first.trace.curve, &alone.trace.curve, 1e-5);
        assert_close(&first.trace.means, &alone.trace.means, 1e-4);
        for rank in &ranks {
            assert!(rank.values == first.values);
            assert_eq!(rank.trace.curve, first.trace.curve);
        }
        ranks
    }

    #[track_caller]
    fn assert_like_one_on_every_back_end(&self, rank_count: usize) {
        self.assert_like_one(rank_count, |_| cpu(1));
        self.assert_like_one(rank_count, |_| Portable::on_cpu());
        self.assert_like_one(rank_count, |_| cuda(Precision::F32, AMPLE_BYTES));
    }
}

#[test]
fn any_number_of_ranks_takes_the_steps_of_one_on_every_back_end() {
    for (config, rank_count) in configs().into_iter().zip([2, 3, 5]) {
        // Another order of sums can flip a ReLU, and so make a gradient jump.
        let config = Config {
            activation: Some(Activation::Gelu),
            ..config
        };
        let mut case = Case::new(config, 11);
        case.assert_like_one_on_every_back_end(rank_count);
        // Here the ranks have several micro-batches each, and differ in their number of threads.
        case.micro_batch_tokens = 8;
        case.assert_like_one(rank_count, |rank| cpu(1 + rank));
    }
}

#[test]
fn ranks_without_pairs_change_nothing() {
    let case = Case::new(config(2), 1);
    let share_of_rank_0 = Batch::shared(&pairs(&case.text), &case.config, 99, 3);
    assert!(share_of_rank_0.micro_batches().is_empty());
    case.assert_like_one_on_every_back_end(3);
}

#[test]
fn muon_takes_the_same_steps_on_every_back_end_and_number_of_ranks() {
    let config = Config {
        activation: Some(Activation::Gelu),
        ..config(2)
    };
    let mut case = Case::new(config, 11);
    case.optimiser = Optimiser::Muon;
    case.assert_like_one_on_every_back_end(2);
    case.assert_like_one(2, |rank| cpu(1 + rank));
}

#[test]
fn r_drop_takes_the_same_steps_on_every_back_end_and_number_of_ranks() {
    let config = Config {
        activation: Some(Activation::Gelu),
        ..config(2)
    };
    let mut case = Case::new(config, 11);
    case.regularisation = WITH_R_DROP;
    case.assert_like_one_on_every_back_end(2);
    case.micro_batch_tokens = 8;
    case.assert_like_one(3, |rank| cpu(1 + rank));
}

#[test]
fn frozen_parts_stay_out_of_the_sums() {
    let mut case = Case::new(config(2), 9);
    case.frozen = vec!["encoder.layers.1".to_owned(), "decoder.layers.0".to_owned()];
    case.assert_like_one(2, |_| cpu(1));
}

#[test]
fn one_rank_may_run_out_of_memory_and_start_its_pairs_again() {
    let config = Config {
        d_model: 32,
        d_ff: 48,
        ..config(1)
    };
    let model_bytes = GPU_BYTES_PER_PARAMETER * config.parameters();
    let case = Case::new(config, 80);
    for spare_bytes in [150_000, 300_000, 450_000] {
        let free_bytes = [AMPLE_BYTES, model_bytes + spare_bytes];
        let ranks = case.assert_like_one(2, |rank| cuda(Precision::F32, free_bytes[rank]));
        assert!(!ranks[0].was_split, "{spare_bytes}");
        assert!(ranks[1].was_split, "{spare_bytes}");
    }
}
