//! Whole updates and searches through the CUDA back end, on the simulated GPU.

use pipe_messages::ErrorKind;
use pipe_ops::{Backend, Gpu, Precision};

use super::simulator;
use super::tiny_models::{
    AMPLE_BYTES, REGULARISATION, Trace, assert_close, config, cpu, cuda, fresh_trainer,
    noisy_model, pairs, sentences, train, whole_batch,
};
use crate::memory::GPU_BYTES_PER_PARAMETER;
use crate::{Batch, Config, Network, Search, Trainer, UpdateCheck};

/// Returns a model that is wide enough for 16-byte loads and whole tiles.
fn aligned_config() -> Config {
    Config {
        d_model: 32,
        d_ff: 48,
        d_k: None,
        d_v: None,
        ..config(1)
    }
}

fn four_updates<B: Backend>(backend: B, config: &Config, batch: &Batch) -> Trace {
    let mut trainer = fresh_trainer(backend, config, &[]);
    train(&mut trainer, batch, 1..5);
    Trace::read(&mut trainer)
}

#[test]
fn updates_with_dropout_and_clipping_follow_the_cpu_and_repeat_to_the_bit() {
    // One pair is longer than a tile of the attention kernels.
    let long_sentence: Vec<u32> = (0..37).map(|position| 3 + position % 10).collect();
    let mut text = sentences(12, 1);
    text[2..4].fill(long_sentence);
    let pre_norm = Config {
        pre_norm: Some(true),
        ..aligned_config()
    };
    for config in [config(2), aligned_config(), pre_norm] {
        let batch = Batch::new(&pairs(&text), &config, 50);
        let on_gpu = |precision| four_updates(cuda(precision, AMPLE_BYTES), &config, &batch);
        let expected = four_updates(cpu(1), &config, &batch);

        let in_f32 = on_gpu(Precision::F32);
        assert_close(&in_f32.curve, &expected.curve, 1e-5);
        assert_close(&in_f32.means, &expected.means, 1e-4);

        let in_bf16 = on_gpu(Precision::Bf16);
        assert_close(&in_bf16.curve, &expected.curve, 2e-2);
        assert_close(&in_bf16.means, &expected.means, 8e-2);
        assert!(in_bf16 == on_gpu(Precision::Bf16));
    }
}

#[test]
fn a_steady_training_neither_allocates_nor_waits() {
    let config = config(1);
    let batch = Batch::new(&pairs(&sentences(8, 2)), &config, 99);
    let mut trainer = fresh_trainer(cuda(Precision::Bf16, AMPLE_BYTES), &config, &[]);
    train(&mut trainer, &batch, 1..6);
    assert_eq!(trainer.measurements().unwrap().len(), 5);
    let before = trainer.model.backend.allocations_and_waits();
    train(&mut trainer, &batch, 6..11);
    assert_eq!(trainer.model.backend.allocations_and_waits(), before);
}

#[test]
fn a_failed_allocation_splits_the_batch_and_skips_no_pair() {
    let config = aligned_config();
    let model_bytes = GPU_BYTES_PER_PARAMETER * config.parameters();
    let batch = whole_batch(&sentences(80, 3), &config);
    let expected = four_updates(cpu(1), &config, &batch);
    // Memory runs out at another point of the update in each.
    for spare_bytes in [150_000, 300_000, 600_000] {
        let backend = cuda(Precision::F32, model_bytes + spare_bytes);
        let mut trainer = fresh_trainer(backend, &config, &[]);
        train(&mut trainer, &batch, 1..5);
        let split_tokens = trainer.split_tokens().expect("memory ran out");
        assert!(split_tokens < batch.target_tokens(), "{spare_bytes}");
        let found = Trace::read(&mut trainer);
        assert_close(&found.curve, &expected.curve, 1e-4);
        assert_close(&found.means, &expected.means, 1e-4);
    }
}

#[test]
fn a_single_pair_that_does_not_fit_is_an_error() {
    let config = aligned_config();
    let model_bytes = GPU_BYTES_PER_PARAMETER * config.parameters();
    let mut trainer = fresh_trainer(cuda(Precision::F32, model_bytes), &config, &[]);
    let batch = whole_batch(&[vec![3; 300], vec![4; 300], vec![5], vec![6]], &config);
    let refusal = trainer
        .compute_gradient(&batch, REGULARISATION)
        .err()
        .unwrap();
    assert_eq!(refusal.kind, ErrorKind::OutOfMemory);
}

#[test]
fn beam_search_equals_the_cpus_also_when_memory_is_short() {
    let config = aligned_config();
    let mut text = sentences(7, 4);
    text.push(vec![5; 33]);
    let sources: Vec<&[u32]> = text.iter().map(Vec::as_slice).collect();
    let search = Search {
        min_length: 4,
        max_length: Some(6),
        ..Search::default()
    };
    let on_cpu = noisy_model(cpu(1), &config);
    let expected = on_cpu.search(&sources, &search, 12).unwrap();
    for free_bytes in [AMPLE_BYTES, 5 * config.parameters() + 75_000] {
        let on_gpu = noisy_model(cuda(Precision::F32, free_bytes), &config);
        let found = on_gpu.search(&sources, &search, 12).unwrap();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            assert_eq!(found.ids, expected.ids);
            assert!((found.log_prob - expected.log_prob).abs() < 1e-4);
        }
    }
}

/// Checks that each of the three errors stays well below its tolerance, which is 1.
#[track_caller]
fn assert_passes_easily(check: &UpdateCheck, gpu: &Gpu, precision: crate::Precision) {
    let verdicts = check.run(gpu, precision).unwrap();
    let errors: Vec<_> = verdicts.iter().map(|verdict| verdict.error).collect();
    assert_eq!(errors.len(), 3, "{precision:?}: {errors:?}");
    assert!(
        errors.iter().all(|error| *error < 0.6),
        "{precision:?}: {errors:?}"
    );
}

#[test]
fn the_check_of_whole_updates_passes_in_both_precisions() {
    let gpu = Gpu::simulated(&simulator::LIBRARY, AMPLE_BYTES, AMPLE_BYTES).unwrap();
    let check = UpdateCheck::for_gpu(&gpu, 1).unwrap();
    assert_passes_easily(&check, &gpu, crate::Precision::F32);
    assert_passes_easily(&check, &gpu, crate::Precision::Bf16);
}

/// Rounding errors grow with the depth, so the tolerances must hold for the model that a real GPU
/// is checked with.
#[test]
#[ignore = "simulates the base model for minutes"]
fn the_check_of_whole_updates_leaves_room_for_the_rounding_of_base() {
    let gpu = Gpu::simulated(&simulator::LIBRARY, 8 << 30, 8 << 30).unwrap();
    let check = UpdateCheck::new(Config::base(), 1, 1).unwrap();
    assert_passes_easily(&check, &gpu, crate::Precision::Bf16);
}
