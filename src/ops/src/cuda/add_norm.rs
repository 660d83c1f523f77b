use pipe_contract::Result;

use super::Cuda;
use super::device::{Address, Element, arguments};
use super::launch::Grid;
use super::memory::Matrix;
use crate::{Dropout, Norm, Normalised};

pub fn add_dropped(cuda: &Cuda, residual: Option<&Matrix>, branch: &Matrix, dropout: Dropout) -> Result<Matrix> {
    let (output, residual) =
        (cuda.activations(branch.rows, branch.columns)?, residual.map_or(Address::NULL, Matrix::start));
    let arguments =
        arguments![output.start(), residual, branch.start(), branch.rows, branch.columns, cuda.dropout(dropout)?];
    cuda.launch("add_dropped", Grid::warp_for_each(branch.rows), arguments).map(|()| output)
}

pub fn forward(
    cuda: &Cuda,
    parameters: &Matrix,
    norm: Norm,
    (residual, values): (&Matrix, Matrix),
    dropout: Dropout,
) -> Result<(Matrix, Normalised<Matrix>)> {
    let Matrix { rows, columns, .. } = values;
    let (output, inverse_deviations) =
        (cuda.activations(rows, columns)?, Matrix::new(&cuda.pool, Element::F32, rows, 1)?);
    let arguments = arguments![
        output.start(),
        values.start(),
        inverse_deviations.start(),
        residual.start(),
        parameters.at(norm.gain.offset),
        parameters.at(norm.bias.offset),
        rows,
        columns,
        Norm::EPSILON,
        cuda.dropout(dropout)?,
    ];
    cuda.launch("add_norm", Grid::warp_for_each(rows), arguments)?;
    Ok((output, Normalised { values, inverse_deviations }))
}

/// Works in place: `d_output` becomes the residual's gradient, and the normalised values the branch's.
pub fn backward(
    cuda: &Cuda,
    (parameters, gradients): (&Matrix, &mut Matrix),
    norm: Norm,
    Normalised { values, inverse_deviations }: Normalised<Matrix>,
    d_output: Matrix,
    dropout: Dropout,
) -> Result<(Matrix, Matrix)> {
    cuda.add_column_sums(gradients.at(norm.gain.offset), &d_output, Some(&values))?;
    cuda.add_column_sums(gradients.at(norm.bias.offset), &d_output, None)?;
    let (Matrix { rows, columns, .. }, gain) = (&values, parameters.at(norm.gain.offset));
    let arguments = arguments![
        d_output.start(),
        values.start(),
        inverse_deviations.start(),
        gain,
        *rows,
        *columns,
        cuda.dropout(dropout)?
    ];
    cuda.launch("add_norm_backward", Grid::warp_for_each(*rows), arguments)?;
    Ok((d_output, values))
}
