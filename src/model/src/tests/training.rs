//! Whole updates on the CPU.

use super::tiny_models::{
    REGULARISATION, assert_close, config, cpu, fresh_trainer, pairs, sentences,
};
use crate::{Adam, Batch, Regularisation, Trainer};

/// Returns a step of Adam with no clipping and no weight decay.
fn plain_step(learning_rate: f64, update: u64) -> Adam {
    Adam {
        learning_rate,
        update,
        clip_norm: None,
        weight_decay: 0.0,
    }
}

#[derive(PartialEq)]
struct TwoUpdates {
    first_loss: f64,
    /// The second gradient shows whether the first update left all accumulators at zero.
    second_gradient: Vec<f32>,
}

fn two_updates(threads: usize, micro_batch_tokens: usize) -> TwoUpdates {
    let config = config(1);
    let batch = Batch::new(&pairs(&sentences(200, 5)), &config, micro_batch_tokens);
    let mut trainer = fresh_trainer(cpu(threads), &config, &[]);
    trainer
        .update(&batch, REGULARISATION, plain_step(0.0, 1))
        .unwrap();
    trainer.compute_gradient(&batch, REGULARISATION).unwrap();
    TwoUpdates {
        first_loss: trainer.measurements().unwrap()[0].loss,
        second_gradient: trainer.gradients.total.to_vec(),
    }
}

#[test]
fn concurrent_micro_batches_give_the_same_bits_on_any_number_of_threads() {
    let unsplit = two_updates(1, usize::MAX);
    for micro_batch_tokens in [300, 140, 30] {
        let on_one_thread = two_updates(1, micro_batch_tokens);
        assert_close(
            &on_one_thread.second_gradient,
            &unsplit.second_gradient,
            1e-5,
        );
        for threads in [2, 3, 4, 8] {
            assert!(
                two_updates(threads, micro_batch_tokens) == on_one_thread,
                "{threads} threads"
            );
        }
    }
}

#[test]
fn a_steady_training_allocates_no_buffers_and_its_loss_falls() {
    let config = config(1);
    let batch = Batch::new(&pairs(&sentences(20, 4)), &config, 40);
    let mut trainer = fresh_trainer(cpu(2), &config, &[]);
    let mut losses = Vec::new();
    let mut allocations = Vec::new();
    for update in 1..=100 {
        let step = plain_step(0.01, update);
        trainer
            .update(&batch, Regularisation::default(), step)
            .unwrap();
        losses.push(trainer.measurements().unwrap()[0].loss);
        allocations.push(trainer.model.backend.allocations());
    }
    assert!(losses[99] < losses[0] / 4.0, "{losses:?}");
    assert_eq!(allocations[99], allocations[20]);
}
