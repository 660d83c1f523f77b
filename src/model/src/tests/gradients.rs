//! The backward passes, against finite differences and against candle's autograd.

use candle_core::{Device, Var};
use pipe_ops::{Backend, Cpu, CpuPath, Portable, Precision};

use super::tiny_models::{
    AMPLE_BYTES, REGULARISATION, assert_close, config, configs, cpu, cuda, largest_magnitude,
    model, noisy_model, noisy_values, pairs, sentences, whole_batch,
};
use crate::transformer::Transformer;
use crate::{Batch, Config};

/// The sum of a batch's smoothed losses, with its gradient.
#[derive(PartialEq)]
struct Derivative {
    loss: f64,
    gradient: Vec<f32>,
}

/// Runs the model's own forward and backward passes.
fn backpropagate<B: Backend>(model: &Transformer<B>, batch: &Batch) -> Derivative {
    let backend = &model.backend;
    let mut gradients = backend.buffer(model.layout.length, |_| Ok(())).unwrap();
    let pass = model.pass(backend, REGULARISATION);
    let mut loss = 0.0;
    for micro_batch in batch.micro_batches() {
        let losses = pass
            .add_gradient(micro_batch, 1.0, &mut gradients, None)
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
    let config = config(1);
    let values = noisy_values(&config);
    let batch = whole_batch(&sentences(4, 1), &config);
    let backend = cpu(1);
    let loss_after_step = |index: usize, step: f32| {
        let mut moved = values.clone();
        moved[index] += step;
        backpropagate(&model(backend.worker(0), &config, &moved), &batch).loss
    };

    let unmoved = model(backend.worker(0), &config, &values);
    let gradient = backpropagate(&unmoved, &batch).gradient;
    for tensor in &unmoved.layout.tensors {
        let name = &tensor.name;
        let range = tensor.location.range();
        for index in range.clone() {
            let slope = (loss_after_step(index, 1e-3) - loss_after_step(index, -1e-3)) / 2e-3;
            let found = f64::from(gradient[index]);
            let tolerance = 4e-3 + 2e-3 * slope.abs();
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
        let batch = whole_batch(&sentences(40, 2), &config);
        let expected = autograd(&config, &batch);
        let check = |found: Derivative, tolerance| {
            assert_close(&[found.loss as f32], &[expected.loss as f32], tolerance);
            assert_close(&found.gradient, &expected.gradient, tolerance);
        };

        let portable = noisy_model(Portable::on_cpu(), &config);
        check(backpropagate(&portable, &batch), 1e-5);
        for (precision, tolerance) in [(Precision::F32, 1e-5), (Precision::Bf16, 4e-2)] {
            let on_gpu = noisy_model(cuda(precision, AMPLE_BYTES), &config);
            check(backpropagate(&on_gpu, &batch), tolerance);
            for path in CpuPath::available() {
                let on_cpu = noisy_model(Cpu::new(path, precision, 2).unwrap(), &config);
                check(backpropagate(&on_cpu, &batch), tolerance);
            }
        }
    }
}

#[test]
fn threads_change_no_bit_and_micro_batches_only_the_rounding() {
    let config = config(2);
    let text = sentences(600, 3);
    let run = |threads, micro_batch_tokens| {
        let batch = Batch::new(&pairs(&text), &config, micro_batch_tokens);
        backpropagate(&noisy_model(cpu(threads), &config), &batch)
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
fn flops_are_six_for_each_weight_and_score_that_a_token_meets() {
    // The pair has 3 source and 2 target tokens. Keys are 6 wide, and values 10.
    let projections = (3 + 3 + 2 + 2 + 2 + 3) * 8 * (6 + 10);
    let scores = (9 + 3 + 6) * (6 + 10);
    let feed_forward = (3 + 2) * 2 * 8 * 11;
    let output = 2 * 8 * 13;
    let expected = 6 * (2 * (projections + scores + feed_forward) + output);
    assert_eq!(config(2).training_flops(3.0, 2.0), f64::from(expected));
}
