//! Embeddings of words and positions.

use candle_core::{DType, Module, Result, Tensor};

use super::add_norm::drop_out;
use super::tensors::{accumulate, parameter};
use crate::shapes::Lookup;
use crate::{Dropout, Embedding, PositionTable, Sentences};

/// Returns `[tokens, width]`.
pub fn forward(
    parameters: &Tensor,
    tables: Embedding,
    text: &Sentences,
    dropout: Dropout,
) -> Result<Tensor> {
    let width = tables.words.columns;
    let device = parameters.device();
    let mut sum = if let PositionTable::Fixed(sinusoids) = tables.positions {
        let table = Tensor::from_vec(sinusoids.table(text.longest(), width), ((), width), device)?;
        look_up(table, &text.positions)?
    } else {
        Tensor::zeros((text.tokens(), width), DType::F32, device)?
    };
    for Lookup { table, rows, scale } in tables.lookups(text) {
        let vectors = look_up(parameter(parameters, table)?, &rows)?;
        sum = (sum + vectors * f64::from(scale))?;
    }
    drop_out(&sum, dropout)
}

fn look_up(table: Tensor, rows: &[u32]) -> Result<Tensor> {
    let rows = Tensor::new(rows, table.device())?;
    let width = table.dim(1)?;
    candle_nn::Embedding::new(table, width).forward(&rows)
}

/// Adds each row of `d_output`, which is `[tokens, width]`, to the gradients of the rows that its
/// token looked up.
pub fn backward(
    gradients: &Tensor,
    lookup: Lookup,
    dropout: Dropout,
    d_output: &Tensor,
) -> Result<()> {
    let d_sum = drop_out(d_output, dropout)?;
    let Lookup { table, rows, scale } = lookup;
    let rows = Tensor::new(rows, gradients.device())?;
    let d_rows = (&d_sum * f64::from(scale))?;
    let d_table = parameter(gradients, table)?
        .zeros_like()?
        .index_add(&rows, &d_rows, 0)?;
    accumulate(gradients, table, &d_table)
}
