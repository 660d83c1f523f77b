//! The CPU's kernels other than matmuls.

use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};

use super::comparison::{F32_TOLERANCE, Inputs, assert_close, check_f32, reference};
use crate::check::cases::{
    AdamCase, AttentionCase, EmbedAndNorm, EnsembleCase, LENGTHS, MuonCase, OutputCase,
};

#[test]
fn attention_matches_candle() {
    for &heads in &AttentionCase::HEADS[..6] {
        for causal in [false, true] {
            check_f32(AttentionCase {
                heads,
                causal,
                lengths: &LENGTHS,
            });
        }
    }
}

#[test]
fn embeddings_and_layer_norm_match_candle() {
    for width in EmbedAndNorm::WIDTHS {
        check_f32(EmbedAndNorm { width });
    }
}

#[test]
fn the_output_layer_matches_candle() {
    for shape in OutputCase::SHAPES {
        check_f32(OutputCase { shape });
    }
}

#[test]
fn ensembles_and_sampling_match_candle() {
    for vocabulary in EnsembleCase::VOCABULARIES {
        check_f32(EnsembleCase { vocabulary });
    }
}

/// The parameters after the updates of `AdamCase`, as candle's own optimiser makes them.
fn parameters_by_candle_nn(case: &AdamCase) -> candle_core::Result<Vec<f32>> {
    let parameters = Var::zeros(case.length, DType::F32, &Device::Cpu)?;
    let settings = ParamsAdamW {
        lr: 0.1,
        beta1: AdamCase::BETAS[0].into(),
        beta2: AdamCase::BETAS[1].into(),
        eps: AdamCase::EPSILON.into(),
        weight_decay: AdamCase::WEIGHT_DECAY,
    };
    let mut optimiser = AdamW::new(vec![parameters.clone()], settings)?;
    for update in 1..=3 {
        let gradients = case.gradients(update);
        let squares = gradients.iter().map(|value| f64::from(*value).powi(2));
        let norm = squares.sum::<f64>().sqrt();
        let clipping = (AdamCase::CLIP_NORM / norm).min(1.0);
        let clipped = (Tensor::new(gradients, &Device::Cpu)? * clipping)?;
        // The gradient of this loss is `clipped`.
        let loss = (parameters.as_tensor() * clipped)?.sum_all()?;
        optimiser.backward_step(&loss)?;
    }
    parameters.to_vec1()
}

#[test]
fn adam_matches_candle_nns() {
    let [length, _] = AdamCase::LENGTHS;
    check_f32(AdamCase { length });

    let findings = reference(&AdamCase { length }, Inputs::AnyF32);
    let [.., gradients, parameters] = findings.as_slice() else {
        panic!("the case should end with the gradients and the parameters");
    };
    let expected = parameters_by_candle_nn(&AdamCase { length }).unwrap();
    assert_close(&parameters.values, &expected, F32_TOLERANCE, "AdamW");
    assert!(gradients.values.iter().all(|gradient| *gradient == 0.0));
}

#[test]
fn muon_matches_candle() {
    for shape in MuonCase::SHAPES {
        check_f32(MuonCase { shape });
    }
}
