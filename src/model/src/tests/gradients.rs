use candle_core::{Device, Var};
use pipe_ops::{Adam, Portable};

use super::*;
use crate::trainer::Training;
use crate::{Batch, Origin, Regularisation, Trainer};

/// The sum of the smoothed losses, and its gradient.
fn loss_and_gradient<B: Backend>(model: &Transformer<B>, batch: &Batch) -> (f64, Vec<f32>) {
    let mut gradients = model.backend.flat(model.layout.length, |_| Ok(())).unwrap();
    let pass = model.pass(&model.backend, NOISE);
    let losses = batch
        .pieces
        .iter()
        .map(|piece| pass.add_gradient(piece, 1.0, &mut gradients, None).unwrap());
    let losses = losses.flat_map(|losses| model.backend.read_losses(losses).unwrap());
    (
        losses.map(|loss| f64::from(loss.smoothed)).sum(),
        model.backend.read_flat(&gradients).unwrap().into_owned(),
    )
}

#[test]
fn every_parameters_gradient_matches_finite_differences() {
    let (config, text, backend) = (config(1), sentences(4, 1), cpu(1));
    let (values, batch) = (
        noisy_values(&config),
        Batch::new(&pairs(&text), &config, usize::MAX),
    );
    let base = model(backend.worker(0), &config, &values);
    let (_, gradient) = loss_and_gradient(&base, &batch);
    for tensor in &base.layout.tensors {
        for index in tensor.slot.range() {
            let [above, below] = [1e-3, -1e-3].map(|step| {
                let mut moved = values.clone();
                moved[index] += step;
                loss_and_gradient(&model(backend.worker(0), &config, &moved), &batch).0
            });
            let (slope, found) = ((above - below) / 2e-3, f64::from(gradient[index]));
            assert!(
                (slope - found).abs() < 4e-3 + 2e-3 * slope.abs(),
                "{}: {found} against {slope}",
                tensor.name
            );
        }
        // A bias of the keys shifts all of a query's scores alike, so its gradient is rightly zero.
        let largest = gradient[tensor.slot.range()]
            .iter()
            .fold(0f32, |largest, value| largest.max(value.abs()));
        assert!(
            largest > 0.03 || tensor.name.ends_with("k_proj.bias"),
            "{} is too flat to test",
            tensor.name
        );
    }
}

#[test]
fn every_back_end_matches_candles_autograd() {
    configs().into_iter().for_each(compare_with_autograd);
}

fn compare_with_autograd(config: Config) {
    let text = sentences(40, 2);
    let (values, batch) = (
        noisy_values(&config),
        Batch::new(&pairs(&text), &config, usize::MAX),
    );
    let mut oracle = model(Portable::on_cpu(), &config, &values);
    let variable = Var::from_slice(&values, values.len(), &Device::Cpu).unwrap();
    oracle.weights.values = variable.as_tensor().clone();
    let (pass, piece) = (oracle.pass(&oracle.backend, NOISE), &batch.pieces[0]);
    let total = oracle
        .backend
        .total_loss(
            &oracle.weights,
            pass.loss(piece),
            &pass.hidden(piece).unwrap(),
        )
        .unwrap();
    let expected: Vec<f32> = total
        .backward()
        .unwrap()
        .get(&variable)
        .unwrap()
        .to_vec1()
        .unwrap();

    let check = |(loss, gradient): (f64, Vec<f32>), tolerance| {
        assert_close(&[loss as f32], &[total.to_scalar().unwrap()], tolerance);
        assert_close(&gradient, &expected, tolerance);
    };
    check(
        loss_and_gradient(&model(Portable::on_cpu(), &config, &values), &batch),
        1e-5,
    );
    for (precision, tolerance) in [(Precision::F32, 1e-5), (Precision::Bf16, 4e-2)] {
        check(
            loss_and_gradient(&model(cuda(precision, 1 << 30), &config, &values), &batch),
            tolerance,
        );
    }
    for path in CpuPath::available() {
        for (precision, tolerance) in [(Precision::F32, 1e-5), (Precision::Bf16, 4e-2)] {
            check(
                loss_and_gradient(
                    &model(Cpu::new(path, precision, 2).unwrap(), &config, &values),
                    &batch,
                ),
                tolerance,
            );
        }
    }
}

#[test]
fn threads_change_no_bit_and_micro_batches_only_the_rounding() {
    let (config, text) = (config(2), sentences(600, 3));
    let values = noisy_values(&config);
    let run = |threads, micro_batch_tokens| {
        loss_and_gradient(
            &model(cpu(threads), &config, &values),
            &Batch::new(&pairs(&text), &config, micro_batch_tokens),
        )
    };
    let whole = run(1, usize::MAX);
    for threads in [2, 3, 7, 64] {
        assert!(run(threads, usize::MAX) == whole, "{threads} threads");
    }
    for micro_batch_tokens in [1, 100] {
        assert_close(&run(2, micro_batch_tokens).1, &whole.1, 1e-5);
    }
}

#[test]
fn pieces_side_by_side_give_the_same_bits_on_any_number_of_threads() {
    let (config, text) = (config(1), sentences(200, 5));
    let second_gradient = |threads, micro_batch_tokens| {
        let batch = Batch::new(&pairs(&text), &config, micro_batch_tokens);
        let mut training = Training::new(
            cpu(threads),
            Origin::Fresh {
                config: config.clone(),
                seed: 1,
            },
            &[],
        )
        .unwrap();
        training
            .update(
                &batch,
                NOISE,
                Adam {
                    learning_rate: 0.0,
                    update: 1,
                    clip_norm: None,
                    weight_decay: 0.0,
                },
            )
            .unwrap();
        training.measure(&batch, NOISE).unwrap();
        (
            training.measurements().unwrap()[0].loss,
            training.gradients.to_vec(),
        )
    };
    for micro_batch_tokens in [300, 140, 30] {
        let alone = second_gradient(1, micro_batch_tokens);
        assert_close(&alone.1, &second_gradient(1, usize::MAX).1, 1e-5);
        assert!(
            [2, 3, 4, 8]
                .into_iter()
                .all(|threads| second_gradient(threads, micro_batch_tokens) == alone)
        );
    }
}

#[test]
fn a_steady_training_allocates_no_buffers_and_its_loss_falls() {
    let (config, text) = (config(1), sentences(20, 4));
    let batch = Batch::new(&pairs(&text), &config, 40);
    let mut training = Training::new(cpu(2), Origin::Fresh { config, seed: 1 }, &[]).unwrap();
    let mut step = |update| {
        training
            .update(
                &batch,
                Regularisation::default(),
                Adam {
                    learning_rate: 0.01,
                    update,
                    clip_norm: None,
                    weight_decay: 0.0,
                },
            )
            .unwrap();
        (
            training.measurements().unwrap()[0].loss,
            training.model.backend.allocations(),
        )
    };
    let history: Vec<_> = (1..=100).map(&mut step).collect();
    assert!(history[99].0 < history[0].0 / 4.0, "{history:?}");
    assert_eq!(history[99].1, history[20].1);
}

#[test]
fn flops_are_six_for_each_weight_and_score_that_a_token_meets() {
    // For 3 source and 2 target tokens. Keys are 6 wide, and values 10.
    let projections = (3 + 3 + 2 + 2 + 2 + 3) * 8 * (6 + 10);
    let (scores, feed_forward, output) = ((9 + 3 + 6) * (6 + 10), (3 + 2) * 2 * 8 * 11, 2 * 8 * 13);
    assert_eq!(
        config(2).training_flops(3.0, 2.0),
        f64::from(6 * (2 * (projections + scores + feed_forward) + output))
    );
}
