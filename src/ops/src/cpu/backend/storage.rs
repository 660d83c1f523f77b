//! The CPU back end's memory, and its packed copies of the weight matrices.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use pipe_messages::Result;
use rayon::iter::{IntoParallelRefMutIterator, ParallelIterator};

use crate::cpu::Cpu;
use crate::cpu::kernel::Start;
use crate::cpu::memory::{Buffer, Matrix};
use crate::cpu::packing::{Operand, PackedWeight};
use crate::cpu::shortlists::Shortlists;
use crate::cpu::view::View;
use crate::{Linear, ParameterRange, Storage, TokenLoss, Weights};

impl Storage for Cpu {
    type Matrix = Matrix;
    type ParameterBuffer = Buffer;
    /// The packed copy of each weight matrix, by its offset among the parameters.
    type Packed = BTreeMap<usize, PackedWeight>;
    type Losses = Vec<TokenLoss>;
    type Shortlists = Shortlists;
    type Scalar = f64;

    fn buffer(&self, length: usize, fill: impl FnOnce(&mut [f32]) -> Result<()>) -> Result<Buffer> {
        let mut buffer = Buffer::zeros(length);
        fill(&mut buffer)?;
        Ok(buffer)
    }

    fn read_buffer<'a>(&self, buffer: &'a Buffer) -> Result<Cow<'a, [f32]>> {
        Ok(Cow::Borrowed(buffer))
    }

    fn matrix(&self, values: &[f32], columns: usize) -> Result<Matrix> {
        let mut matrix = self.pool.matrix(values.len() / columns, columns);
        matrix.values_mut().copy_from_slice(values);
        Ok(matrix)
    }

    fn read_matrix(&self, matrix: &Matrix) -> Result<Vec<f32>> {
        Ok(matrix.values().to_vec())
    }

    fn read_losses(&self, losses: Vec<TokenLoss>) -> Result<Vec<TokenLoss>> {
        Ok(losses)
    }

    fn read_scalar(&self, scalar: &f64) -> Result<f64> {
        Ok(*scalar)
    }

    fn pack(&self, weights: &mut Weights<Self>, matrices: &[ParameterRange]) -> Result<()> {
        let Weights { values, packed } = weights;
        for &matrix in matrices {
            packed
                .entry(matrix.offset)
                .or_insert_with(|| PackedWeight::empty(self, matrix));
        }
        let changed: BTreeSet<usize> = matrices.iter().map(|matrix| matrix.offset).collect();
        self.threads.scope(|| {
            packed
                .par_iter_mut()
                .filter(|(offset, _)| changed.contains(offset))
                .for_each(|(_, weight)| weight.fill(self, values));
        });
        Ok(())
    }
}

impl Weights<Cpu> {
    /// Returns one tensor's values, as `[rows, columns]`.
    pub(in crate::cpu) fn view(&self, tensor: ParameterRange) -> View<'_> {
        View::new(&self.values[tensor.range()], tensor.columns)
    }

    /// Returns what a layer's forward matmul starts from: its bias, if it has one.
    pub(in crate::cpu) fn bias(&self, layer: Linear) -> Start<'_> {
        match layer.bias {
            Some(bias) => Start::Bias(&self.values[bias.range()]),
            None => Start::Zero,
        }
    }

    /// Returns the packed transpose of a weight matrix, as the right operand of a forward matmul.
    pub(in crate::cpu) fn operand(&self, matrix: ParameterRange) -> Operand<'_> {
        self.packed[&matrix.offset].operand()
    }
}
