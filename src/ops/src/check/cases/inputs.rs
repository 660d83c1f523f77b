//! The sentences and the places of tensors that the cases are built from.

use pipe_hash::Random;

use crate::{Linear, ParameterRange, Sentences};

/// Sentence lengths on both sides of the sizes of vectors and tiles.
pub const LENGTHS: [usize; 9] = [17, 1, 7, 33, 2, 15, 16, 64, 135];

/// Returns sentences of these `lengths`, with the same random ids on every call.
pub fn sentences(lengths: &[usize], vocabulary: usize) -> Sentences {
    let mut random = Random::keyed(&[9]);
    let mut text = Sentences::default();
    for (index, &length) in lengths.iter().enumerate() {
        let ids = (0..length).map(|_| random.below(vocabulary) as u32);
        text.push(ids, index as u32, 0);
    }
    text
}

/// Returns a tensor of `[rows, columns]` that starts at `offset`.
pub fn tensor_at(offset: usize, rows: usize, columns: usize) -> ParameterRange {
    ParameterRange {
        offset,
        rows,
        columns,
    }
}

/// Returns a tensor of `[rows, columns]` that directly follows another.
pub fn tensor_after(previous: ParameterRange, rows: usize, columns: usize) -> ParameterRange {
    tensor_at(previous.range().end, rows, columns)
}

/// Returns the bias of a layer that a case has given one.
pub fn bias_of(layer: Linear) -> ParameterRange {
    layer.bias.expect("the case's layer has a bias")
}

/// Appends a linear layer to the `parameters` that only adds its random bias.
///
/// An operation that reads its output thus gets known values, with a bias that may be pending.
pub fn push_shifting_layer(parameters: &mut Vec<f32>, bias: &[f32]) -> Linear {
    let width = bias.len();
    let weight = tensor_at(parameters.len(), width, width);
    for row in 0..width {
        parameters.extend((0..width).map(|column| f32::from(row == column)));
    }
    parameters.extend_from_slice(bias);
    Linear {
        weight,
        bias: Some(tensor_after(weight, 1, width)),
    }
}
