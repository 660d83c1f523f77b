//! Launches the kernels of `flash_attention.cuh`, which take the usual widths of head in bf16.

use pipe_messages::Result;

use super::Cuda;
use super::attention_inputs::{BackwardSpans, CheckedAttention, query_bias, value_bias};
use super::column_sums::{PartialSums, optional_span};
use super::device::{Argument, Element, arguments, int};
use super::launch::{Grid, WARP_SIZE};
use super::matrix::Matrix;

/// The tokens that a warp takes at a time. It must equal its namesake in `register_tiles.cuh`.
const FLASH_TILE: usize = 16;
/// The warps of a block. It must equal its namesake in `flash_attention.cuh`.
const FLASH_WARPS: usize = 4;

/// An attention that these kernels can compute.
pub struct FlashAttention<'a> {
    cuda: &'a Cuda,
    attention: &'a CheckedAttention<'a>,
    forward_kernel: &'static str,
    backward_kernel: &'static str,
    /// How many warps share one head of a sentence. It divides [`FLASH_WARPS`].
    warps_per_head: usize,
}

impl<'a> FlashAttention<'a> {
    pub fn if_it_fits(cuda: &'a Cuda, attention: &'a CheckedAttention<'a>) -> Option<Self> {
        let inputs = attention.inputs;
        let (forward_kernel, backward_kernel) = match (inputs.heads.d_k, inputs.heads.d_v) {
            (32, 32) => ("flash_attention_32", "flash_attention_backward_32"),
            (64, 64) => ("flash_attention_64", "flash_attention_backward_64"),
            _ => return None,
        };
        // The kernels count the values of one sentence in 32 bits.
        let most_rows = inputs
            .query_text
            .most_rows()
            .max(inputs.key_text.most_rows());
        let widest_row = inputs.projections.keys_values().values.columns();
        let is_countable = int(most_rows * widest_row).is_ok();
        if cuda.element != Element::Bf16 || !attention.argument.is_aligned || !is_countable {
            return None;
        }
        let mean_rows = inputs.query_text.tokens() / inputs.query_text.count().max(1);
        let warps_per_head = match mean_rows.div_ceil(FLASH_TILE) {
            0 | 1 => 1,
            2 | 3 => 2,
            _ => FLASH_WARPS,
        };
        Some(Self {
            cuda,
            attention,
            forward_kernel,
            backward_kernel,
            warps_per_head,
        })
    }

    /// Returns the context of each query, as `[query tokens, value width]`.
    pub fn forward(&self) -> Result<Matrix> {
        let inputs = self.attention.inputs;
        let queries = inputs.query_text.tokens();
        let output = self.cuda.activations(queries, inputs.heads.value_width())?;
        let arguments = arguments![
            output.span(),
            self.attention.argument.clone(),
            self.warps_per_head,
        ];
        // SAFETY: the inputs have been checked, and the output has a row for each query.
        unsafe {
            self.cuda
                .launch(self.forward_kernel, self.grid(2), arguments)
        }?;
        Ok(output)
    }

    /// Writes the gradients of the inputs and the statistics. Returns the sums for the biases of
    /// the queries and of the values.
    ///
    /// # Safety
    /// The `spans` have the shapes that their fields state, for this attention.
    pub unsafe fn backward(&self, spans: BackwardSpans) -> Result<[Option<PartialSums>; 2]> {
        let inputs = self.attention.inputs;
        let width = inputs.heads.key_width();
        let sum_rows = inputs.query_text.count() * self.warps_per_head;
        let sums_for = |bias| PartialSums::with_rows(self.cuda, bias, sum_rows);
        let query_sums = query_bias(inputs).map(sums_for).transpose()?;
        let value_sums = value_bias(inputs).map(sums_for).transpose()?;
        let gradients = Argument::record(arguments![
            spans.d_queries,
            spans.d_keys_values,
            optional_span(&query_sums, width),
            optional_span(&value_sums, width),
            spans.statistics,
            spans.d_output,
        ]);
        let arguments = arguments![
            gradients,
            self.attention.argument.clone(),
            self.warps_per_head,
        ];
        // SAFETY: the inputs have been checked, the caller vouches for the spans, and each warp has
        // its sums.
        unsafe {
            self.cuda
                .launch(self.backward_kernel, self.grid(9), arguments)
        }?;
        Ok([query_sums, value_sums])
    }

    /// Returns the grid of a kernel that computes so many `matmuls` for each head.
    fn grid(&self, matmuls: usize) -> Grid {
        let inputs = self.attention.inputs;
        let warps = inputs.query_text.count() * inputs.heads.count * self.warps_per_head;
        Grid {
            blocks: [warps.div_ceil(FLASH_WARPS), 1, 1],
            threads: FLASH_WARPS * WARP_SIZE,
            flops: self.attention.flops(matmuls * inputs.heads.d_k),
        }
    }
}
