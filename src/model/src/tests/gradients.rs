//! The backward passes, against finite differences and against candle's autograd.

use std::sync::Arc;

use candle_core::{Device, Var};
use pipe_ops::{Backend, Counter, Cpu, CpuPath, Cuda, Gpu, Portable, Precision, Work};

use super::tiny_models::{
    AMPLE_BYTES, REGULARISATION, WITH_R_DROP, assert_close, config, configs, cpu, cuda,
    largest_magnitude, model, noisy_model, noisy_values, pairs, sentences, whole_batch,
};
use crate::freezing::Freezing;
use crate::transformer::Transformer;
use crate::{Activation, Batch, Config, Positions, Regularisation};

/// The sum of a batch's smoothed losses, with its gradient.
#[derive(PartialEq)]
struct Derivative {
    loss: f64,
    gradient: Vec<f32>,
}

/// Runs the model's own forward and backward passes.
fn backpropagate<B: Backend>(model: &Transformer<B>, batch: &Batch) -> Derivative {
    backpropagate_with(model, batch, REGULARISATION)
}

fn backpropagate_with<B: Backend>(
    model: &Transformer<B>,
    batch: &Batch,
    regularisation: Regularisation,
) -> Derivative {
    let nothing_frozen = model.layout.freeze(&[]).unwrap();
    derivative(model, batch, &nothing_frozen, regularisation)
}

/// Runs them for only the parts that are trained.
fn backpropagate_to<B: Backend>(
    model: &Transformer<B>,
    batch: &Batch,
    freezing: &Freezing,
) -> Derivative {
    derivative(model, batch, freezing, REGULARISATION)
}

fn derivative<B: Backend>(
    model: &Transformer<B>,
    batch: &Batch,
    freezing: &Freezing,
    regularisation: Regularisation,
) -> Derivative {
    let backend = &model.backend;
    let mut gradients = backend.buffer(model.layout.length, |_| Ok(())).unwrap();
    let pass = model.pass(backend, regularisation);
    let mut loss = 0.0;
    for micro_batch in batch.micro_batches() {
        let losses = pass
            .add_gradient(micro_batch, 1.0, freezing, &mut gradients, None)
            .unwrap();
        for token in backend.read_losses(losses).unwrap() {
            loss += f64::from(token.smoothed);
        }
    }
    let gradient = backend.read_buffer(&gradients).unwrap().into_owned();
    Derivative { loss, gradient }
}

/// Runs only the model's forward pass, and lets candle differentiate it. The batch has one
/// micro-batch.
fn autograd(config: &Config, batch: &Batch) -> Derivative {
    let values = noisy_values(config);
    let variable = Var::from_slice(&values, values.len(), &Device::Cpu).unwrap();
    let mut oracle = model(Portable::on_cpu(), config, &values);
    oracle.weights.values = variable.as_tensor().clone();

    let pass = oracle.pass(&oracle.backend, REGULARISATION);
    let micro_batch = &batch.micro_batches()[0];
    let hidden = pass.hidden(micro_batch).unwrap();
    let output = &oracle.layout.output;
    let objective = output.loss(&micro_batch.next_tokens, REGULARISATION.label_smoothing);
    let loss = oracle
        .backend
        .total_loss(&oracle.weights, objective, &hidden)
        .unwrap();
    let gradients = loss.backward().unwrap();
    Derivative {
        loss: f64::from(loss.to_scalar::<f32>().unwrap()),
        gradient: gradients.get(&variable).unwrap().to_vec1().unwrap(),
    }
}

#[test]
fn every_parameters_gradient_matches_finite_differences() {
    assert_matches_finite_differences(REGULARISATION);
}

#[test]
fn r_drops_gradient_matches_finite_differences() {
    assert_matches_finite_differences(WITH_R_DROP);
}

fn assert_matches_finite_differences(regularisation: Regularisation) {
    let config = config(1);
    let values = noisy_values(&config);
    let batch = whole_batch(&sentences(4, 1), &config);
    let backend = cpu(1);
    let loss_after_step = |index: usize, step: f32| {
        let mut moved = values.clone();
        moved[index] += step;
        let moved_model = model(backend.worker(0), &config, &moved);
        backpropagate_with(&moved_model, &batch, regularisation).loss
    };

    let unmoved = model(backend.worker(0), &config, &values);
    let gradient = backpropagate_with(&unmoved, &batch, regularisation).gradient;
    for tensor in &unmoved.layout.tensors {
        let name = &tensor.name;
        let range = tensor.location.range();
        for index in range.clone() {
            let slope = (loss_after_step(index, 1e-3) - loss_after_step(index, -1e-3)) / 2e-3;
            let found = f64::from(gradient[index]);
            let tolerance = 4e-3 * regularisation.passes() as f64 + 2e-3 * slope.abs();
            assert!(
                (slope - found).abs() < tolerance,
                "{name}: {found} against {slope}"
            );
        }
        // A bias of the keys shifts all of a query's scores alike, so its gradient is rightly zero.
        if !name.ends_with("k_proj.bias") {
            assert!(
                largest_magnitude(&gradient[range]) > 0.03,
                "{name} is too flat to test"
            );
        }
    }
}

#[test]
fn every_back_end_matches_candles_autograd() {
    for config in configs() {
        assert_matches_autograd(&config, Precision::F32, 1e-5);
        // Rounding to bf16 can flip a ReLU, and its gradient then jumps by any amount.
        let smooth = Config {
            activation: config.activation.or(Some(Activation::Gelu)),
            ..config
        };
        // The model that is like T5 magnifies any rounding some five times as much, in f32 too.
        let is_like_t5 = smooth.positions == Some(Positions::Relative);
        let tolerance = if is_like_t5 { 1e-1 } else { 2e-2 };
        assert_matches_autograd(&smooth, Precision::Bf16, tolerance);
    }
}

fn assert_matches_autograd(config: &Config, precision: Precision, tolerance: f32) {
    let batch = whole_batch(&sentences(40, 2), config);
    let expected = autograd(config, &batch);
    let check = |found: Derivative| {
        assert_close(&[found.loss as f32], &[expected.loss as f32], tolerance);
        assert_close(&found.gradient, &expected.gradient, tolerance);
    };
    check(backpropagate(
        &noisy_model(Portable::on_cpu(), config),
        &batch,
    ));
    check(backpropagate(
        &noisy_model(cuda(precision, AMPLE_BYTES), config),
        &batch,
    ));
    for path in CpuPath::available() {
        let on_cpu = noisy_model(Cpu::new(path, precision, 2).unwrap(), config);
        check(backpropagate(&on_cpu, &batch));
    }
}

#[test]
fn r_drop_adds_a_penalty_only_where_dropout_makes_the_two_predictions_differ() {
    let config = config(1);
    let batch = whole_batch(&sentences(20, 2), &config);
    let model = noisy_model(cpu(1), &config);
    let loss = |dropout, r_drop| {
        let regularisation = Regularisation {
            dropout,
            r_drop,
            ..Regularisation::default()
        };
        backpropagate_with(&model, &batch, regularisation).loss as f32
    };
    assert_close(&[loss(0.0, Some(3.0))], &[2.0 * loss(0.0, None)], 1e-5);

    let unpenalised = loss(0.2, Some(0.0));
    let penalty = loss(0.2, Some(1.0)) - unpenalised;
    assert!(penalty > 0.01 * unpenalised, "{penalty} of {unpenalised}");
    let tripled_penalty = loss(0.2, Some(3.0)) - unpenalised;
    assert_close(&[tripled_penalty], &[3.0 * penalty], 1e-3);
}

#[test]
fn threads_change_no_bit_and_micro_batches_only_the_rounding() {
    for config in configs() {
        assert_independent_of_threads(&config);
    }
}

fn assert_independent_of_threads(config: &Config) {
    let text = sentences(600, 3);
    let run = |threads, micro_batch_tokens| {
        let batch = Batch::new(&pairs(&text), config, micro_batch_tokens);
        backpropagate(&noisy_model(cpu(threads), config), &batch)
    };
    let whole = run(1, usize::MAX);
    for threads in [2, 3, 7, 64] {
        assert!(run(threads, usize::MAX) == whole, "{threads} threads");
    }
    for micro_batch_tokens in [1, 100] {
        assert_close(&run(2, micro_batch_tokens).gradient, &whole.gradient, 1e-5);
    }
}

#[test]
fn freezing_leaves_the_other_gradients_as_they_are_and_computes_none_for_frozen_matrices() {
    let [_, learned_positions, pre_norm, ..] = configs();
    let choices: [&[&str]; 5] = [
        &["embeddings"],
        &["embeddings", "encoder"],
        &["embeddings", "encoder.embed_positions", "encoder.layers.0"],
        &[
            "embeddings",
            "encoder",
            "decoder.embed_positions",
            "decoder.layers.0",
        ],
        &[
            "decoder",
            "encoder.layers.1.fc1",
            "encoder.layers.0.self_attn.k_proj",
        ],
    ];
    for config in [learned_positions, pre_norm] {
        let batch = whole_batch(&sentences(20, 2), &config);
        let model = noisy_model(cpu(1), &config);
        let whole = backpropagate(&model, &batch);
        for parts in choices {
            let parts: Vec<String> = parts.iter().map(ToString::to_string).collect();
            let freezing = model.layout.freeze(&parts).unwrap();
            let found = backpropagate_to(&model, &batch, &freezing);
            assert_eq!(found.loss, whole.loss);
            for range in freezing.trained.iter().cloned() {
                assert_eq!(
                    found.gradient[range.clone()],
                    whole.gradient[range],
                    "{parts:?}"
                );
            }
            for matrix in model.layout.matrices() {
                let is_zero = largest_magnitude(&found.gradient[matrix.range()]) == 0.0;
                assert_eq!(is_zero, !freezing.trains(matrix), "{parts:?}: {matrix:?}");
            }
        }
    }
}

#[test]
fn nothing_is_propagated_below_the_lowest_trained_layer() {
    let config = config(3);
    let batch = whole_batch(&sentences(20, 2), &config);
    let backward_attentions = |parts: &[&str]| {
        let counter = Arc::new(Counter::default());
        let gpu = Gpu::counting(Arc::clone(&counter), AMPLE_BYTES);
        let model = noisy_model(Cuda::new(&gpu, Precision::F32).unwrap(), &config);
        let parts: Vec<String> = parts.iter().map(ToString::to_string).collect();
        backpropagate_to(&model, &batch, &model.layout.freeze(&parts).unwrap());
        let is_counted = |work: &Work| work.kernel.starts_with("attention_backward_keys");
        counter.take().into_iter().filter(is_counted).count()
    };
    // An encoder layer has one attention, and a decoder layer two.
    assert_eq!(backward_attentions(&["encoder"]), 3 + 6);
    assert_eq!(
        backward_attentions(&["embeddings", "encoder.layers.0"]),
        2 + 6
    );
    assert_eq!(backward_attentions(&["embeddings", "encoder"]), 6);
    assert_eq!(
        backward_attentions(&["embeddings", "encoder", "decoder.layers.0"]),
        4
    );
}

#[test]
fn rounding_small_gradients_is_right_on_average_and_independent_of_the_threads() {
    assert_rounding_is_right(0.0, None);
}

#[test]
fn rounding_small_gradients_is_also_right_with_r_drop() {
    assert_rounding_is_right(0.2, Some(2.0));
}

fn assert_rounding_is_right(dropout: f32, r_drop: Option<f32>) {
    const UPDATES: u64 = 64;
    let config = Config {
        vocab_size: 2500,
        d_model: 40,
        output_bias: Some(true),
        ..config(1)
    };
    let batch = whole_batch(&sentences(30, 2), &config);
    let model = noisy_model(cpu(1), &config);
    let freezing = model.layout.freeze(&[]).unwrap();
    let run = |model: &Transformer<Cpu>, rounds_small_gradients, update| {
        let regularisation = Regularisation {
            dropout,
            r_drop,
            label_smoothing: 0.1,
            rounds_small_gradients,
            update,
            ..Regularisation::default()
        };
        derivative(model, &batch, &freezing, regularisation)
    };
    let exact = run(&model, false, 0);
    let first = run(&model, true, 0);
    assert_eq!(first.loss, exact.loss);
    assert!(run(&noisy_model(cpu(3), &config), true, 0) == first);

    // The dropout masks change with the update, so the exact gradient does too.
    let mean_gradient = |rounds_small_gradients| {
        let mut mean = vec![0.0; exact.gradient.len()];
        for update in 0..UPDATES {
            let gradient = run(&model, rounds_small_gradients, update).gradient;
            for (mean, value) in mean.iter_mut().zip(gradient) {
                *mean += value / UPDATES as f32;
            }
        }
        mean
    };
    let single_error = relative_distance(&first.gradient, &exact.gradient);
    assert!((1e-3..0.06).contains(&single_error), "{single_error}");
    // Without a bias, the error of a mean falls with the root of the number of its terms.
    let mean_error = relative_distance(&mean_gradient(true), &mean_gradient(false));
    assert!(
        mean_error < single_error / 5.0,
        "{mean_error} of {single_error}"
    );
}

fn relative_distance(found: &[f32], expected: &[f32]) -> f32 {
    let differences = found.iter().zip(expected).map(|(one, other)| one - other);
    let distance: f32 = differences.map(|value| value * value).sum();
    let size: f32 = expected.iter().map(|value| value * value).sum();
    (distance / size).sqrt()
}

#[test]
fn flops_are_six_for_each_weight_and_score_that_a_token_meets() {
    // The pair has 3 source and 2 target tokens. Keys are 6 wide, and values 10.
    let projections = (3 + 3 + 2 + 2 + 2 + 3) * 8 * (6 + 10);
    let scores = (9 + 3 + 6) * (6 + 10);
    let feed_forward = (3 + 2) * 2 * 8 * 11;
    let output = 2 * 8 * 13;
    let expected = 6 * (2 * (projections + scores + feed_forward) + output);
    assert_eq!(config(2).training_flops(3.0, 2.0), f64::from(expected));
}
