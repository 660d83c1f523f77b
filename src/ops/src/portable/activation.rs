//! Each activation function and its derivative. The other back ends are checked against these.

use std::f64::consts::FRAC_1_SQRT_2;

use candle_core::{DType, Result, Tensor};

use crate::Activation;

/// Returns the activation of each value. The tests let autograd differentiate it, to check
/// [`derivative`].
pub fn apply(activation: Activation, input: &Tensor) -> Result<Tensor> {
    match activation {
        Activation::Relu => input.relu(),
        Activation::Gelu => input.gelu_erf(),
        Activation::GeluTanh => input.gelu(),
        Activation::Silu => input.silu(),
    }
}

/// Returns the activation's derivative at each value.
pub fn derivative(activation: Activation, input: &Tensor) -> Result<Tensor> {
    match activation {
        Activation::Relu => input.gt(0f32)?.to_dtype(DType::F32),
        Activation::Gelu => {
            let cumulative = (input * FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5)?;
            let density = ((input.sqr()? * -0.5)?.exp()? * f64::from(Activation::PEAK_DENSITY))?;
            cumulative + (input * density)?
        }
        Activation::GeluTanh => {
            let slope = f64::from(Activation::GELU_SLOPE);
            let cubic = slope * f64::from(Activation::GELU_CUBIC);
            let argument = (input * input.sqr()?.affine(cubic, slope)?)?;
            let d_argument = input.sqr()?.affine(3.0 * cubic, slope)?;
            times_sigmoid_derivative(&argument, &(input * d_argument)?)
        }
        Activation::Silu => times_sigmoid_derivative(input, input),
    }
}

/// Returns the derivative of `x · sigmoid(u)`, given `u` and `x · du/dx`.
fn times_sigmoid_derivative(argument: &Tensor, scaled_slope: &Tensor) -> Result<Tensor> {
    let sigmoid = (argument * 0.5)?.tanh()?.affine(0.5, 0.5)?;
    let d_sigmoid = (&sigmoid * sigmoid.affine(-1.0, 1.0)?)?;
    sigmoid + (scaled_slope * d_sigmoid)?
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
