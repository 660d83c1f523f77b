//! Reads and writes parts of a parameter buffer that is a candle tensor, and translates candle's
//! errors.

use candle_core::Tensor;
use pipe_messages::{Error, Result};

use crate::ParameterRange;
use crate::collective::Parts;

/// Runs `work`, and turns candle's error into one of ours.
pub fn candle<T>(work: impl FnOnce() -> candle_core::Result<T>) -> Result<T> {
    work().map_err(|cause| {
        // candle passes the driver's error on in a box, so only its text tells what it is.
        let cause = cause.to_string();
        if cause.contains("CUDA_ERROR_OUT_OF_MEMORY") {
            Error::out_of_memory("the GPU is out of memory")
        } else {
            Error::failure(format!("candle failed: {cause}"))
        }
    })
}

/// Returns one tensor of the `buffer`, as `[rows, columns]`.
pub fn parameter(buffer: &Tensor, tensor: ParameterRange) -> candle_core::Result<Tensor> {
    let values = buffer.narrow(0, tensor.offset, tensor.range().len())?;
    values.reshape((tensor.rows, tensor.columns))
}

/// Adds `gradient`, which is `[rows, columns]`, to one tensor of the `gradients`.
pub fn accumulate(
    gradients: &Tensor,
    tensor: ParameterRange,
    gradient: &Tensor,
) -> candle_core::Result<()> {
    let sum = (parameter(gradients, tensor)? + gradient)?;
    gradients.slice_set(&sum.flatten_all()?, 0, tensor.offset)
}

impl Parts for Tensor {
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()> {
        let values = candle(|| self.narrow(0, start, into.len())?.to_vec1())?;
        into.copy_from_slice(&values);
        Ok(())
    }

    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()> {
        candle(|| {
            let part = Tensor::from_slice(values, values.len(), self.device())?;
            self.slice_set(&part, 0, start)
        })
    }
}
