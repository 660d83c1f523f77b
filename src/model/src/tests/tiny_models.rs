//! Tiny models, back ends and random sentences for the tests, and ways to train and compare them.

use std::ops::Range;

use pipe_hash::Random;
use pipe_ops::{Backend, Cpu, CpuPath, Cuda, Gpu, Precision};

use super::simulator;
use crate::layout::Layout;
use crate::trainer::LocalTrainer;
use crate::transformer::Transformer;
use crate::{
    Activation, Batch, Config, LengthPenalty, NormKind, Optimiser, OptimiserStep, Origin, Pair,
    Positions, Regularisation, Search, Trainer,
};

/// Every kind of dropout, each at its own rate, and label smoothing.
pub const REGULARISATION: Regularisation = Regularisation {
    r_drop: None,
    dropout: 0.2,
    attention_dropout: 0.1,
    activation_dropout: 0.15,
    label_smoothing: 0.1,
    rounds_small_gradients: false,
    seed: 3,
    update: 5,
};

/// The same, with R-Drop.
pub const WITH_R_DROP: Regularisation = Regularisation {
    r_drop: Some(1.5),
    ..REGULARISATION
};

/// The number of token ids of a tiny model. The first three are PAD, BOS and EOS.
pub const VOCAB_SIZE: usize = 13;

/// More memory than a tiny model needs on a simulated GPU.
pub const AMPLE_BYTES: usize = 1 << 30;

/// Returns a tiny model in which no two sizes are equal, so that a swapped dimension shows.
pub fn config(layers: usize) -> Config {
    Config {
        vocab_size: VOCAB_SIZE,
        layers,
        d_model: 8,
        d_ff: 11,
        heads: 2,
        d_k: Some(3),
        d_v: Some(5),
        ..Config::base()
    }
}

/// Returns the paper's architecture, and others that together have every option which departs from it.
pub fn configs() -> [Config; 6] {
    let post_norm = Config {
        positions: Some(Positions::Learned),
        scale_attention: Some(false),
        ..config(2)
    };
    let pre_norm = Config {
        pre_norm: Some(true),
        decoder_layers: Some(1),
        ..post_norm.clone()
    };
    let like_t5 = Config {
        pre_norm: Some(true),
        positions: Some(Positions::Relative),
        relative_buckets: Some(6),
        relative_max_distance: Some(5),
        norm: Some(NormKind::Rms),
        norm_epsilon: Some(1e-6),
        activation: Some(Activation::GeluTanh),
        gated: Some(true),
        biases: Some(false),
        scale_embeddings: Some(false),
        scale_output: Some(true),
        tied_output: Some(false),
        prefix_ids: vec![5, 6],
        ..config(2)
    };
    let like_mbart = Config {
        positions: Some(Positions::SinusoidalFairseq),
        position_offset: Some(2),
        embedding_norm: Some(true),
        activation: Some(Activation::Gelu),
        output_bias: Some(true),
        source_start_ids: vec![7],
        source_end_ids: vec![8],
        forced_ids: vec![9, 4],
        ..config(1)
    };
    let gated_with_biases = Config {
        positions: Some(Positions::SinusoidalHalves),
        norm: Some(NormKind::Rms),
        activation: Some(Activation::Silu),
        gated: Some(true),
        ..config(1)
    };
    [
        config(2),
        post_norm,
        pre_norm,
        like_t5,
        like_mbart,
        gated_with_biases,
    ]
}

/// Returns searches with both length penalties, and with a narrow and a wide beam.
pub fn searches() -> [Search; 4] {
    let gnmt = Search {
        extra_length: 4,
        ..Search::default()
    };
    let power = Search {
        length_penalty: LengthPenalty::Power,
        alpha: 1.0,
        ..gnmt
    };
    let greedy = Search { beam: 1, ..gnmt };
    let wide = Search {
        beam: 12,
        min_length: 5,
        ..power
    };
    [gnmt, power, greedy, wide]
}

/// Returns the CPU back end in f32.
pub fn cpu(threads: usize) -> Cpu {
    Cpu::new(CpuPath::chosen().unwrap(), Precision::F32, threads).unwrap()
}

/// Returns the CUDA back end on a simulated GPU with this much free memory.
pub fn cuda(precision: Precision, free_bytes: usize) -> Cuda {
    let gpu = Gpu::simulated(&simulator::LIBRARY, AMPLE_BYTES, free_bytes).unwrap();
    Cuda::new(&gpu, precision).unwrap()
}

/// Returns initial weights with noise, since zero biases and unit gains would hide mistakes.
pub fn noisy_values(config: &Config) -> Vec<f32> {
    let layout = Layout::new(config);
    let mut values = vec![0.0; layout.length];
    layout.initialise(1, &mut values);
    let mut random = Random::keyed(&[7]);
    for value in &mut values {
        *value += 0.1 * random.normal() as f32;
    }
    values
}

/// Returns a model with the given weights.
pub fn model<B: Backend>(backend: B, config: &Config, values: &[f32]) -> Transformer<B> {
    let model = Transformer::new(backend, config.clone(), |_, buffer| {
        buffer.copy_from_slice(values);
        Ok(())
    });
    model.unwrap()
}

/// Returns a model with [`noisy_values`] as its weights.
pub fn noisy_model<B: Backend>(backend: B, config: &Config) -> Transformer<B> {
    model(backend, config, &noisy_values(config))
}

/// Returns random sentences of one to six tokens.
pub fn sentences(count: usize, seed: u64) -> Vec<Vec<u32>> {
    let mut random = Random::keyed(&[seed]);
    let mut sentences = vec![Vec::new(); count];
    for sentence in &mut sentences {
        let length = 1 + random.below(6);
        for _ in 0..length {
            sentence.push(3 + random.below(10) as u32);
        }
    }
    sentences
}

/// Takes the sentences as sources and targets in turn.
pub fn pairs(sentences: &[Vec<u32>]) -> Vec<Pair<'_>> {
    let (pairs, _) = sentences.as_chunks();
    pairs
        .iter()
        .map(|[source, target]| Pair { source, target })
        .collect()
}

/// Packs the [`pairs`] of the sentences into one micro-batch.
pub fn whole_batch(sentences: &[Vec<u32>], config: &Config) -> Batch {
    Batch::new(&pairs(sentences), config, usize::MAX)
}

/// Returns a trainer that starts from the same random weights on every back end.
pub fn fresh_trainer<B: Backend>(
    backend: B,
    config: &Config,
    frozen: &[String],
) -> LocalTrainer<B> {
    let origin = Origin::Fresh {
        config: config.clone(),
        seed: 1,
    };
    LocalTrainer::new(backend, origin, frozen).unwrap()
}

/// Trains on one batch with Adam, dropout, clipping and weight decay.
pub fn train(trainer: &mut impl Trainer, batch: &Batch, updates: Range<u64>) {
    train_with(Optimiser::Adam, REGULARISATION, trainer, batch, updates);
}

/// Works like [`train`], with any optimiser.
pub fn train_with(
    optimiser: Optimiser,
    regularisation: Regularisation,
    trainer: &mut impl Trainer,
    batch: &Batch,
    updates: Range<u64>,
) {
    for update in updates {
        let regularisation = Regularisation {
            update,
            ..regularisation
        };
        let step = OptimiserStep {
            optimiser,
            clip_norm: Some(1.0),
            weight_decay: 0.1,
            ..OptimiserStep::adam(0.003, update)
        };
        trainer.update(batch, regularisation, step).unwrap();
    }
}

/// What two trainings are compared by.
#[derive(PartialEq)]
pub struct Trace {
    /// The loss, the negative log-likelihood and the gradient norm of each update in turn.
    pub curve: Vec<f32>,
    /// Adam's means, which follow the gradients without magnifying their rounding.
    pub means: Vec<f32>,
}

impl Trace {
    /// Waits for the trainer's updates, and reads their results.
    pub fn read(trainer: &mut impl Trainer) -> Self {
        let mut curve = Vec::new();
        for update in trainer.measurements().unwrap() {
            curve.extend([
                update.loss as f32,
                update.nll as f32,
                update.grad_norm as f32,
            ]);
        }
        let [means, _] = trainer.state().unwrap().moments;
        Self {
            curve,
            means: means.into_owned(),
        }
    }
}

/// Returns the largest absolute value.
pub fn largest_magnitude(values: &[f32]) -> f32 {
    values.iter().copied().map(f32::abs).fold(0.0, f32::max)
}

/// Checks that no value is further off than a share of the largest expected one.
#[track_caller]
pub fn assert_close(found: &[f32], expected: &[f32], share_of_largest: f32) {
    assert_eq!(found.len(), expected.len());
    let tolerance = share_of_largest * largest_magnitude(expected);
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "value {index}: {found} against {expected}"
        );
    }
}
