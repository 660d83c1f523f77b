mod cuda;
mod decoding;
mod files;
mod gradients;
mod parallel;
#[path = "../../../ops/src/tests/simulator.rs"]
mod simulator;

use pipe_hash::Random;
use pipe_ops::{Backend, Cpu, CpuPath, Cuda, Gpu, Precision};

use crate::network::Transformer;
use crate::{Config, Pair, Positions, Regularisation};

const NOISE: Regularisation = Regularisation {
    dropout: 0.2,
    attention_dropout: 0.1,
    activation_dropout: 0.15,
    label_smoothing: 0.1,
    seed: 3,
    update: 5,
};

/// No two sizes are equal, so that a swapped dimension shows.
fn config(layers: usize) -> Config {
    let (d_k, d_v, positions, scale_attention) = (Some(3), Some(5), None, None);
    Config {
        vocab_size: 13,
        layers,
        decoder_layers: None,
        pre_norm: None,
        d_model: 8,
        d_ff: 11,
        heads: 2,
        d_k,
        d_v,
        positions,
        scale_attention,
        pad_id: 0,
        bos_id: 1,
        eos_id: 2,
    }
}

/// The paper's base model, and two that have every option which departs from it.
fn configs() -> [Config; 3] {
    let unusual = Config {
        positions: Some(Positions::Learned),
        scale_attention: Some(false),
        ..config(2)
    };
    [
        config(2),
        unusual.clone(),
        Config {
            pre_norm: Some(true),
            decoder_layers: Some(1),
            ..unusual
        },
    ]
}

fn cpu(threads: usize) -> Cpu {
    Cpu::new(CpuPath::chosen().unwrap(), Precision::F32, threads).unwrap()
}

/// A simulated GPU with this much free memory.
fn cuda(precision: Precision, free_bytes: usize) -> Cuda {
    Cuda::new(
        &Gpu::simulated(&simulator::LIBRARY, 1 << 30, free_bytes).unwrap(),
        precision,
    )
    .unwrap()
}

#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], share_of_largest: f32) {
    assert_eq!(found.len(), expected.len());
    let tolerance = share_of_largest
        * expected
            .iter()
            .fold(0f32, |largest, value| largest.max(value.abs()));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "value {index}: {found} against {expected}"
        );
    }
}

/// Initial values with noise, since zero biases and unit gains would hide mistakes.
fn noisy_values(config: &Config) -> Vec<f32> {
    let (layout, mut random) = (crate::layout::Layout::new(config), Random::keyed(&[7]));
    let mut values = vec![0.0; layout.length];
    layout.initialise(1, &mut values);
    values
        .iter()
        .map(|value| value + 0.1 * random.normal() as f32)
        .collect()
}

fn model<B: Backend>(backend: B, config: &Config, values: &[f32]) -> Transformer<B> {
    let model = Transformer::new(backend, config.clone(), |_, flat| {
        flat.copy_from_slice(values);
        Ok(())
    });
    model.unwrap()
}

fn sentences(count: usize, seed: u64) -> Vec<Vec<u32>> {
    let mut random = Random::keyed(&[seed]);
    (0..count)
        .map(|_| {
            (0..1 + random.below(6))
                .map(|_| 3 + random.below(10) as u32)
                .collect()
        })
        .collect()
}

fn pairs(sentences: &[Vec<u32>]) -> Vec<Pair<'_>> {
    sentences
        .chunks(2)
        .map(|pair| Pair {
            source: &pair[0],
            target: &pair[1],
        })
        .collect()
}
