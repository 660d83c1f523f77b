//! Incremental decoding, ensembles and sampling, against the forward pass of a training.

use pipe_ops::{Backend, Cpu, Portable, Precision};

use super::search::search_by_prefix;
use super::tiny_models::{
    AMPLE_BYTES, VOCAB_SIZE, assert_close, config, configs, cpu, cuda, noisy_model, noisy_values,
    searches, sentences,
};
use crate::transformer::Transformer;
use crate::{Batch, Hypothesis, Network, Pair, Regularisation, Sampling, Search};

/// Returns the log-probabilities of EOS and of each later token id after `prefix`, with no cache.
fn log_probs_after(model: &Transformer<Cpu>, source: &[u32], prefix: &[u32]) -> Vec<f32> {
    let pass = model.pass(&model.backend, Regularisation::default());
    let mut log_probs = Vec::new();
    for token in model.config.eos_id..VOCAB_SIZE as u32 {
        let target = &[prefix, &[token]].concat();
        let batch = Batch::new(&[Pair { source, target }], &model.config, usize::MAX);
        let losses = pass.losses(&batch.micro_batches()[0]).unwrap();
        log_probs.push(-losses[model.config.forced_ids.len() + prefix.len()].nll);
    }
    log_probs
}

fn translate(network: &dyn Network, source: &[u32], search: &Search) -> Hypothesis {
    network
        .search(&[source], search, VOCAB_SIZE)
        .unwrap()
        .remove(0)
}

fn rescore(network: &dyn Network, source: &[u32], target: &[u32]) -> f64 {
    network.log_probs(&[Pair { source, target }]).unwrap()[0]
}

#[test]
fn cached_decoding_equals_decoding_the_whole_prefix() {
    for config in configs() {
        let reference = noisy_model(cpu(1), &config);
        let fused = noisy_model(cpu(2), &config);
        let portable = noisy_model(Portable::on_cpu(), &config);
        let on_gpu = noisy_model(cuda(Precision::F32, AMPLE_BYTES), &config);
        let networks: [&dyn Network; 3] = [&fused, &portable, &on_gpu];
        for (search, source) in searches().into_iter().zip(sentences(4, 5)) {
            let uncached = |prefix: &[u32]| log_probs_after(&reference, &source, prefix);
            let expected = search_by_prefix(search, source.len() + 1, uncached);
            for network in networks {
                let found = translate(network, &source, &search);
                assert_eq!(found.ids, expected.ids);
                assert!((found.log_prob - expected.log_prob).abs() < 1e-4);
                // A rescoring also counts the forced tokens, which a search takes as given.
                if config.forced_ids.is_empty() {
                    assert!((found.log_prob - rescore(network, &source, &found.ids)).abs() < 1e-4);
                }
            }
        }
    }
}

#[test]
fn a_sentence_is_translated_alike_alone_and_in_a_batch() {
    let network = noisy_model(cpu(2), &config(2));
    let mut text = sentences(300, 6);
    text.push(vec![5; 40]);
    let sources: Vec<&[u32]> = text.iter().map(Vec::as_slice).collect();
    for search in searches() {
        let together = network.search(&sources, &search, 11).unwrap();
        for (source, expected) in sources.iter().zip(&together).step_by(20) {
            let alone = network.search(&[source], &search, 11).unwrap();
            assert_eq!(alone[0], *expected);
            assert!(expected.ids.len() <= source.len() + search.extra_length);
            assert!(expected.ids.iter().all(|id| (3..11).contains(id)));
        }
    }
}

#[test]
fn an_ensemble_takes_the_mean_of_its_members_probabilities_on_every_back_end() {
    check_ensemble(|| cpu(2));
    check_ensemble(Portable::on_cpu);
    check_ensemble(|| cuda(Precision::F32, AMPLE_BYTES));
}

fn check_ensemble<B: Backend>(backend: impl Fn() -> B) {
    let source = &[5, 6, 7];
    let [first_config, _, second_config, ..] = configs();
    let first = noisy_model(backend(), &first_config);
    let second = noisy_model(backend(), &second_config);
    // An empty target has only EOS, so its probability is that of a single token.
    let probability = |network: &dyn Network| rescore(network, source, &[]).exp();
    let mean = (probability(&first) + probability(&second)) / 2.0;

    let mut ensemble = first;
    let joined = ensemble.join(&second_config, |_, values| {
        values.copy_from_slice(&noisy_values(&second_config));
        Ok(())
    });
    joined.unwrap();
    assert!((rescore(&ensemble, source, &[]) - mean.ln()).abs() < 1e-5);

    let sampling = Search {
        sample: Some(Sampling::default()),
        ..searches()[0]
    };
    for search in searches().into_iter().chain([sampling]) {
        let found = translate(&ensemble, source, &search);
        assert!((found.log_prob - rescore(&ensemble, source, &found.ids)).abs() < 1e-4);
    }
}

#[test]
fn a_first_token_is_sampled_as_often_as_it_is_likely() {
    const DRAWS: u64 = 3000;
    const TEMPERATURE: f32 = 0.5;
    let source = &[5, 6];
    let network = noisy_model(cpu(1), &config(1));
    // A translation never ends at once, so EOS is left out.
    let log_probs = &log_probs_after(&network, source, &[])[1..];
    let weights: Vec<f32> = log_probs
        .iter()
        .map(|log_prob| (log_prob / TEMPERATURE).exp())
        .collect();
    let weight_of_one_draw = weights.iter().sum::<f32>() / DRAWS as f32;

    let mut drawn_weights = vec![0.0; weights.len()];
    for seed in 0..DRAWS {
        let sampling = Sampling {
            seed,
            temperature: TEMPERATURE.into(),
            top_k: None,
        };
        let search = Search {
            sample: Some(sampling),
            max_length: Some(2),
            ..Search::default()
        };
        let token = translate(&network, source, &search).ids[0];
        drawn_weights[token as usize - 3] += weight_of_one_draw;
    }
    assert_close(&drawn_weights, &weights, 0.08);
}
