//! Launches kernels, and sizes their grids.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Argument, Device, Launch, int};
use super::matrix::Matrix;
use super::span::Span;

/// The threads in a block of most kernels. It must equal `THREADS` in `eight.cuh`.
pub const THREADS: usize = 256;
pub const WARP_SIZE: usize = 32;
// These two must equal their namesakes in `patch.cuh`.
const PATCH_ROWS: usize = 32;
const PATCH_COLUMNS: usize = 256;

/// How many threads a launch starts, and how much arithmetic they share.
pub struct Grid {
    /// The number of blocks along x, y and z.
    pub blocks: [usize; 3],
    /// The threads in each block.
    pub threads: usize,
    /// The FLOPs of the matmuls that all of them compute.
    pub flops: f64,
}

impl Grid {
    /// Returns a grid of blocks of [`THREADS`] threads.
    pub fn of(blocks: [usize; 3]) -> Self {
        Self {
            blocks,
            threads: THREADS,
            flops: 0.0,
        }
    }

    /// Returns a grid with a block for each row.
    pub fn block_for_each(rows: usize) -> Self {
        Self::of([rows, 1, 1])
    }

    /// Returns a grid with a warp for each row. The last block may have spare warps.
    pub fn warp_for_each(rows: usize) -> Self {
        let warps_per_block = THREADS / WARP_SIZE;
        Self::of([rows.div_ceil(warps_per_block), 1, 1])
    }

    /// Returns a grid with a block for each patch of a matrix `[rows, width]`.
    pub fn of_patches(rows: usize, width: usize) -> Self {
        Self::of([rows.div_ceil(PATCH_ROWS), width.div_ceil(PATCH_COLUMNS), 1])
    }

    /// Returns a grid with a block for each row of patches.
    pub fn of_patch_rows(rows: usize) -> Self {
        Self::of_patches(rows, 1)
    }

    /// Returns a grid with a thread for every eight values. The last block may have spare threads.
    pub fn thread_for_each_eight(values: usize) -> Self {
        Self::of([values.div_ceil(8 * THREADS), 1, 1])
    }
}

impl Cuda {
    /// Returns `matrix` for a kernel, after checking that it holds activations of this shape.
    pub(super) fn activations_at(&self, matrix: &Matrix, rows: usize, columns: usize) -> Span {
        assert_eq!(
            [matrix.rows(), matrix.columns()],
            [rows, columns],
            "a matrix has the wrong shape"
        );
        matrix.span_of(self.element, 0..rows * columns)
    }

    /// Queues `kernel`, in the version that was compiled for this back end's type of activations.
    ///
    /// # Safety
    /// As for [`Device::launch`].
    pub(super) unsafe fn launch(
        &self,
        kernel: &'static str,
        grid: Grid,
        arguments: Vec<Argument>,
    ) -> Result<()> {
        // CUDA also wants y and z below 65,536, which the limits on a model's shape ensure.
        let [x, y, z] = grid.blocks;
        let blocks = [int(x)? as u32, int(y)? as u32, int(z)? as u32];
        let launch = Launch {
            kernel,
            element: self.element,
            grid: blocks,
            threads: grid.threads as u32,
            arguments,
            flops: grid.flops,
        };
        // SAFETY: the caller vouches for the arguments.
        self.enqueue(kernel, |device| unsafe { device.launch(&launch) })
    }

    /// Queues `work`, and tries again with more free memory if the GPU is full.
    ///
    /// If the back end waits for each kernel, a crash is reported under `name`.
    pub(super) fn enqueue(
        &self,
        name: &str,
        work: impl Fn(&dyn Device) -> Result<()>,
    ) -> Result<()> {
        self.pool.with_room(work)?;
        if self.waits_for_each {
            self.pool.device.wait_for(name)?;
        }
        Ok(())
    }
}
