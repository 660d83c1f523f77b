//! Whole updates on the CPU.

use super::tiny_models::{
    REGULARISATION, assert_close, config, configs, cpu, fresh_trainer, pairs, sentences, train,
    train_with, whole_batch,
};
use crate::layout::Layout;
use crate::state::MOMENT_FILES;
use crate::trainer::LocalTrainer;
use crate::{
    Batch, ModelFolder, Optimiser, OptimiserStep, Origin, Regularisation, Trainer, tensor_file,
};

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
        .update(&batch, REGULARISATION, OptimiserStep::adam(0.0, 1))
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
        let step = OptimiserStep::adam(0.01, update);
        trainer
            .update(&batch, Regularisation::default(), step)
            .unwrap();
        losses.push(trainer.measurements().unwrap()[0].loss);
        allocations.push(trainer.model.backend.allocations());
    }
    assert!(losses[99] < losses[0] / 4.0, "{losses:?}");
    assert_eq!(allocations[99], allocations[20]);
}

#[test]
fn frozen_parts_keep_their_values_and_have_no_moments_and_no_share_in_the_norm() {
    let frozen = [
        "embeddings",
        "encoder.layers.0",
        "decoder.layers.0.self_attn.k_proj",
    ];
    let frozen = frozen.map(String::from);
    let optimisers = [Optimiser::Adam, Optimiser::Muon].into_iter().cycle();
    for (config, optimiser) in configs().into_iter().zip(optimisers) {
        let batch = whole_batch(&sentences(20, 4), &config);
        let mut trainer = fresh_trainer(cpu(2), &config, &frozen);
        let before = trainer.state().unwrap().detached();
        train_with(optimiser, REGULARISATION, &mut trainer, &batch, 1..3);
        trainer.compute_gradient(&batch, REGULARISATION).unwrap();

        let after = trainer.state().unwrap();
        let trained = config.trained_parameters(&frozen).unwrap();
        assert!(trained < config.parameters());
        assert_eq!(after.moments[0].len(), trained);
        for tensor in Layout::new(&config).tensors {
            let range = tensor.location.range();
            let is_trained = trainer.gradients.freezing.trains(tensor.location);
            let has_changed = after.values[range.clone()] != before.values[range.clone()];
            let has_gradient = trainer.gradients.total[range]
                .iter()
                .any(|value| *value != 0.0);
            assert!(
                is_trained || !has_changed && !has_gradient,
                "{}",
                tensor.name
            );
            assert!(!has_gradient || has_changed, "{}", tensor.name);
        }
    }
}

#[test]
fn a_snapshot_with_moments_for_its_frozen_parts_still_resumes() {
    let config = config(1);
    let frozen = ["embeddings", "decoder.layers.0.fc1"].map(String::from);
    let batch = whole_batch(&sentences(20, 4), &config);
    let mut straight = fresh_trainer(cpu(1), &config, &frozen);
    train(&mut straight, &batch, 1..3);

    let folder = tempfile::tempdir().unwrap();
    let state = straight.state().unwrap().detached();
    ModelFolder::write(folder.path(), &config, &state.values, b"{}", None).unwrap();
    let layout = Layout::new(&config);
    for (file, moment) in MOMENT_FILES.iter().zip(&state.moments) {
        let mut whole = vec![0.0; layout.length];
        let trained_indices = straight
            .gradients
            .freezing
            .trained
            .iter()
            .cloned()
            .flatten();
        for (index, value) in trained_indices.zip(moment.iter()) {
            whole[index] = *value;
        }
        tensor_file::write(&folder.path().join(file), &layout.tensors, &whole, None).unwrap();
    }

    let mut resumed = LocalTrainer::new(cpu(1), Origin::Saved(folder.path()), &frozen).unwrap();
    train(&mut resumed, &batch, 3..5);
    train(&mut straight, &batch, 3..5);
    assert!(resumed.state().unwrap().values == straight.state().unwrap().values);
}
