use super::*;

#[test]
fn attention_matches_candle() {
    for heads in &AttentionCase::HEADS[..6] {
        for causal in [false, true] {
            check_f32(AttentionCase {
                heads: *heads,
                causal,
                lengths: &LENGTHS,
            });
        }
    }
}

#[test]
fn embeddings_and_layer_norm_match_candle() {
    EmbedAndNorm::WIDTHS
        .into_iter()
        .for_each(|width| check_f32(EmbedAndNorm { width }));
}

#[test]
fn the_output_layer_matches_candle() {
    OutputCase::SHAPES
        .into_iter()
        .for_each(|shape| check_f32(OutputCase { shape }));
}

#[test]
fn ensembles_and_sampling_match_candle() {
    for vocabulary in EnsembleCase::VOCABULARIES {
        check_f32(EnsembleCase { vocabulary });
    }
}

#[test]
fn adam_matches_candle_nns() {
    use candle_core::{DType, Device, Tensor, Var};
    use candle_nn::{AdamW, Optimizer, ParamsAdamW};

    check_f32(AdamCase);
    let values = Var::zeros(AdamCase::LENGTH, DType::F32, &Device::Cpu).unwrap();
    let settings = ParamsAdamW {
        lr: 0.1,
        beta1: 0.9,
        beta2: 0.98,
        eps: 1e-9,
        weight_decay: AdamCase::WEIGHT_DECAY,
    };
    let mut theirs = AdamW::new(vec![values.clone()], settings).unwrap();
    for gradients in [1, 2, 3].map(AdamCase::gradients) {
        let norm = gradients
            .iter()
            .map(|value| f64::from(*value).powi(2))
            .sum::<f64>()
            .sqrt();
        let clipped = (Tensor::new(gradients, &Device::Cpu).unwrap()
            * (AdamCase::CLIP_NORM / norm).min(1.0))
        .unwrap();
        theirs
            .backward_step(&(values.as_tensor() * clipped).unwrap().sum_all().unwrap())
            .unwrap();
    }
    let ours = reference(&AdamCase, false);
    assert_close(
        &ours[ours.len() - 1].values,
        &values.to_vec1().unwrap(),
        5e-5,
        "AdamW",
    );
    assert!(
        ours[ours.len() - 2]
            .values
            .iter()
            .all(|gradient| *gradient == 0.0)
    );
}
