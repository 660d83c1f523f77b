//! Each activation function and its derivative. The other back ends are checked against these.

use candle_core::{DType, Result, Tensor};

use crate::Activation;

/// Returns the activation of each value. The tests let autograd differentiate it, to check
/// [`derivative`].
pub fn apply(activation: Activation, input: &Tensor) -> Result<Tensor> {
    match activation {
        Activation::Relu => input.relu(),
    }
}

/// Returns the activation's derivative at each value.
pub fn derivative(activation: Activation, input: &Tensor) -> Result<Tensor> {
    match activation {
        Activation::Relu => input.gt(0f32)?.to_dtype(DType::F32),
    }
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};

    use super::*;

    #[test]
    fn every_derivative_matches_autograd() -> Result<()> {
        // The values miss zero, where ReLU has no derivative.
        let values: Vec<f32> = (-60..60).map(|step| step as f32 / 10.0 + 0.05).collect();
        let input = Var::new(values, &Device::Cpu)?;
        for &activation in Activation::ALL {
            let gradients = apply(activation, &input)?.sum_all()?.backward()?;
            let expected = gradients.get(&input).expect("the sum depends on the input");
            let errors = (derivative(activation, &input)? - expected)?.abs()?;
            let largest: f32 = errors.max(0)?.to_scalar()?;
            assert!(largest < 1e-4, "{activation:?} is off by {largest}");
        }
        Ok(())
    }
}
