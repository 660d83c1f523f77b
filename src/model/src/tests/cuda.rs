//! Whole updates and searches through the CUDA back end, on the simulated GPU.

use pipe_messages::ErrorKind;

use super::*;
use crate::trainer::Training;
use crate::{Adam, Batch, Network, Origin, Search, Trainer};

const ROOMY: usize = 1 << 30;

/// Wide enough for 16-byte loads and whole tiles.
fn even_config() -> Config {
    Config {
        d_model: 32,
        d_ff: 48,
        d_k: None,
        d_v: None,
        ..config(1)
    }
}

fn fresh<B: Backend>(backend: B, config: &Config) -> Training<B> {
    Training::new(
        backend,
        Origin::Fresh {
            config: config.clone(),
            seed: 1,
        },
        &[],
    )
    .unwrap()
}

fn train<B: Backend>(training: &mut Training<B>, batch: &Batch, updates: std::ops::Range<u64>) {
    for update in updates {
        let step = Adam {
            learning_rate: 0.003,
            update,
            clip_norm: Some(1.0),
            weight_decay: 0.1,
        };
        training
            .update(batch, Regularisation { update, ..NOISE }, step)
            .unwrap();
    }
}

/// Each update's loss and gradient norm, and then Adam's means.
fn trace<B: Backend>(training: &mut Training<B>) -> [Vec<f32>; 2] {
    let curve = training
        .measurements()
        .unwrap()
        .into_iter()
        .flat_map(|update| [update.loss, update.nll, update.grad_norm]);
    [
        curve.map(|value| value as f32).collect(),
        training.state().unwrap().moments[0].to_vec(),
    ]
}

fn four_updates<B: Backend>(backend: B, config: &Config, batch: &Batch) -> [Vec<f32>; 2] {
    let mut training = fresh(backend, config);
    train(&mut training, batch, 1..5);
    trace(&mut training)
}

#[test]
fn updates_with_dropout_and_clipping_follow_the_cpu_and_repeat_to_the_bit() {
    let mut text = sentences(12, 1);
    text[2..4]
        .iter_mut()
        .for_each(|sentence| *sentence = (0..37).map(|position| 3 + position % 10).collect());
    for config in [
        config(2),
        even_config(),
        Config {
            pre_norm: Some(true),
            ..even_config()
        },
    ] {
        let batch = Batch::new(&pairs(&text), &config, 50);
        let expected = four_updates(cpu(1), &config, &batch);
        for (precision, tolerances) in [
            (Precision::F32, [1e-5, 1e-4]),
            (Precision::Bf16, [2e-2, 8e-2]),
        ] {
            let found = four_updates(cuda(precision, ROOMY), &config, &batch);
            (0..2).for_each(|part| assert_close(&found[part], &expected[part], tolerances[part]));
            assert!(
                precision == Precision::F32
                    || found == four_updates(cuda(precision, ROOMY), &config, &batch)
            );
        }
    }
}

#[test]
fn a_steady_training_neither_allocates_nor_waits() {
    let (config, text) = (config(1), sentences(8, 2));
    let (mut training, batch) = (
        fresh(cuda(Precision::Bf16, ROOMY), &config),
        Batch::new(&pairs(&text), &config, 99),
    );
    train(&mut training, &batch, 1..6);
    assert_eq!(training.measurements().unwrap().len(), 5);
    let before = training.model.backend.allocations_and_waits();
    train(&mut training, &batch, 6..11);
    assert_eq!(training.model.backend.allocations_and_waits(), before);
}

#[test]
fn a_failed_allocation_splits_the_batch_and_skips_no_row() {
    let (config, text) = (even_config(), sentences(80, 3));
    let batch = Batch::new(&pairs(&text), &config, usize::MAX);
    let expected = four_updates(cpu(1), &config, &batch);
    // Memory runs out at another point of the update in each.
    for spare in [150_000, 300_000, 600_000] {
        let mut training = fresh(
            cuda(Precision::F32, 18 * config.parameters() + spare),
            &config,
        );
        train(&mut training, &batch, 1..5);
        assert!(
            training
                .split_tokens()
                .is_some_and(|tokens| tokens < batch.target_tokens()),
            "{spare}"
        );
        trace(&mut training)
            .iter()
            .zip(&expected)
            .for_each(|(found, expected)| assert_close(found, expected, 1e-4));
    }
    let mut training = fresh(cuda(Precision::F32, 18 * config.parameters()), &config);
    let long = [vec![3; 300], vec![4; 300], vec![5], vec![6]];
    let refusal = training
        .measure(&Batch::new(&pairs(&long), &config, usize::MAX), NOISE)
        .err()
        .unwrap();
    assert_eq!(refusal.kind, ErrorKind::OutOfMemory);
}

#[test]
fn beam_search_equals_the_cpus_also_when_memory_is_short() {
    let (config, mut sources) = (even_config(), sentences(7, 4));
    sources.push(vec![5; 33]);
    let (values, sources): (_, Vec<&[u32]>) = (
        noisy_values(&config),
        sources.iter().map(Vec::as_slice).collect(),
    );
    let search = Search {
        min_length: 4,
        max_length: Some(6),
        ..Search::default()
    };
    let expected = model(cpu(1), &config, &values)
        .search(&sources, &search, 12)
        .unwrap();
    for free_bytes in [ROOMY, 5 * config.parameters() + 60_000] {
        let found = model(cuda(Precision::F32, free_bytes), &config, &values)
            .search(&sources, &search, 12)
            .unwrap();
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            assert!(found.ids == expected.ids && (found.log_prob - expected.log_prob).abs() < 1e-4);
        }
    }
}

#[test]
fn the_check_of_whole_updates_passes_in_both_precisions() {
    let gpu = Gpu::simulated(&simulator::LIBRARY, ROOMY, ROOMY).unwrap();
    let check = crate::UpdateCheck::for_gpu(&gpu, 1).unwrap();
    for precision in [crate::Precision::F32, crate::Precision::Bf16] {
        let errors: Vec<_> = check
            .run(&gpu, precision)
            .unwrap()
            .iter()
            .map(|verdict| verdict.error)
            .collect();
        assert!(
            errors.len() == 3 && errors.iter().all(|error| *error < 0.6),
            "{precision:?}: {errors:?}"
        );
    }
}

/// Rounding errors grow with the depth, so the tolerances must hold for the model that a real GPU is checked with.
#[test]
#[ignore = "simulates the base model for minutes"]
fn the_check_of_whole_updates_leaves_room_for_the_rounding_of_base() {
    let gpu = Gpu::simulated(&simulator::LIBRARY, 8 << 30, 8 << 30).unwrap();
    let check = crate::UpdateCheck::new(Config::base(), 1, 1).unwrap();
    let errors: Vec<_> = check
        .run(&gpu, crate::Precision::Bf16)
        .unwrap()
        .iter()
        .map(|verdict| verdict.error)
        .collect();
    eprintln!("{errors:?}");
    assert!(errors.iter().all(|error| *error < 0.6), "{errors:?}");
}
