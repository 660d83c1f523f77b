//! Launches the kernels of `activation.cuh`, which add a bias and apply any activation function.

use pipe_messages::Result;

use super::Cuda;
use super::column_sums::{self, PartialSums, optional_span};
use super::device::{Element, arguments};
use super::launch::Grid;
use super::matrix::Matrix;
use super::span::Span;
use crate::{Activated, ActivatedLinear, Mode, ParameterRange};

/// The number by which the kernels know that there is no activation.
const NO_ACTIVATION: u32 = 0;

/// Adds `bias` to each row of `values`.
pub fn add_bias(
    cuda: &Cuda,
    parameters: &Matrix,
    bias: ParameterRange,
    values: &mut Matrix,
) -> Result<()> {
    let rows = values.rows();
    let width = bias.range().len();
    let in_place = cuda.activations_at(values, rows, width);
    let arguments = arguments![
        in_place,
        Span::NONE,
        in_place,
        parameters.tensor(bias),
        rows,
        width,
        NO_ACTIVATION,
        cuda.no_dropout()?,
    ];
    // SAFETY: the matrix is `[rows, width]`, and the bias has `width` values.
    unsafe { cuda.launch("add_bias", Grid::of_patches(rows, width), arguments) }
}

/// Finishes a `block`, given the result of its matmul.
///
/// For a training it saves that `product`, or for ReLU only a bit for each value.
pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    block: ActivatedLinear,
    product: Matrix,
    mode: Mode,
) -> Result<Activated<Matrix>> {
    let rows = product.rows();
    let width = block.layer.weight.rows;
    let inputs = cuda.activations_at(&product, rows, width);
    let mut signs = Span::NONE;
    let activated = match mode {
        Mode::Inference => Activated {
            values: product,
            saved: None,
        },
        Mode::Training if block.activation.backward_needs_input() => Activated {
            values: cuda.activations(rows, width)?,
            saved: Some(product),
        },
        Mode::Training => {
            let bits = Matrix::new(&cuda.pool, Element::F32, rows, sign_words(width))?;
            signs = bits.span().of_scalars();
            Activated {
                values: product,
                saved: Some(bits),
            }
        }
    };
    let arguments = arguments![
        activated.values.span(),
        signs,
        inputs,
        parameters.optional_bias(block.layer.bias, width),
        rows,
        width,
        block.activation as u32,
        cuda.dropout(block.dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the signs have a bit for each of their values, the
    // bias has `width` values, and the dropout covers `rows` tokens.
    unsafe { cuda.launch("add_bias", Grid::of_patches(rows, width), arguments) }?;
    Ok(activated)
}

/// Takes `gradient` from a `block`'s output back to its matmul, and adds to its bias's gradient.
pub fn backward(
    cuda: &Cuda,
    parameters: &Matrix,
    gradients: &mut Matrix,
    block: ActivatedLinear,
    activated: &Activated<Matrix>,
    gradient: &mut Matrix,
) -> Result<()> {
    let rows = gradient.rows();
    let width = gradient.columns();
    let grid = Grid::of_patches(rows, width);
    let bias_sums = PartialSums::optional(cuda, block.layer.bias, &grid)?;

    let saved = activated.saved.as_ref();
    let saved = saved.expect("the forward pass was that of a training");
    let [mut signs, mut inputs, mut bias] = [Span::NONE; 3];
    if block.activation.backward_needs_input() {
        inputs = cuda.activations_at(saved, rows, width);
        bias = parameters.optional_bias(block.layer.bias, width);
    } else {
        let all_words = 0..rows * sign_words(width);
        signs = saved.span_of(Element::F32, all_words).of_scalars();
    }
    let arguments = arguments![
        cuda.activations_at(gradient, rows, width).updated(),
        optional_span(&bias_sums, width),
        signs,
        inputs,
        bias,
        rows,
        width,
        block.activation as u32,
        cuda.dropout(block.dropout, rows)?,
    ];
    // SAFETY: the matrices are `[rows, width]`, the signs have a bit for each of their values, the
    // bias and each block's sums have `width` values, and the dropout covers `rows` tokens.
    unsafe { cuda.launch("activate_backward", grid, arguments) }?;
    column_sums::finish(cuda, gradients, bias_sums)
}

/// Returns the 32-bit words that have room for a row's signs.
fn sign_words(width: usize) -> usize {
    width.div_ceil(32)
}
