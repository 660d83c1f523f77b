//! Launches kernels, and sizes their grids.

use pipe_messages::Result;

use super::Cuda;
use super::device::{Address, Argument, Device, Element, Launch, int};
use super::matrix::Matrix;

/// The threads of a block, as `THREADS` in `eight.cuh`.
pub const THREADS: usize = 256;

pub struct Grid {
    pub blocks: [usize; 3],
    pub threads: usize,
}

impl Grid {
    pub fn of(blocks: [usize; 3]) -> Self {
        Self {
            blocks,
            threads: THREADS,
        }
    }

    pub fn block_for_each(rows: usize) -> Self {
        Self::of([rows, 1, 1])
    }

    pub fn warp_for_each(rows: usize) -> Self {
        Self::of([rows.div_ceil(THREADS / 32), 1, 1])
    }

    pub fn thread_for_each_eight(values: usize) -> Self {
        Self::of([values.div_ceil(8 * THREADS), 1, 1])
    }
}

impl Cuda {
    /// Returns the address of `matrix`, after checking that it holds activations of this shape.
    pub(super) fn activations_at(&self, matrix: &Matrix, rows: usize, columns: usize) -> Address {
        assert_eq!(
            [matrix.rows(), matrix.columns()],
            [rows, columns],
            "a matrix has the wrong shape"
        );
        matrix.address_of(self.element, 0..rows * columns)
    }

    /// Queues the build of `kernel` whose `Element` is this back end's type of activations.
    ///
    /// # Safety
    /// As for [`Device::launch`].
    pub(super) unsafe fn launch(
        &self,
        kernel: &'static str,
        grid: Grid,
        arguments: Vec<Argument>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.launch_for(self.element, kernel, grid, arguments) }
    }

    /// Queues the build of `kernel` whose `Element` is `element`.
    ///
    /// # Safety
    /// As for [`Device::launch`].
    pub(super) unsafe fn launch_for(
        &self,
        element: Element,
        kernel: &'static str,
        grid: Grid,
        arguments: Vec<Argument>,
    ) -> Result<()> {
        // The limits of a model's shape keep the second and third below 65,536.
        let [x, y, z] = grid.blocks.map(int);
        let blocks = [x?, y?, z?].map(|count| count as u32);
        let launch = Launch {
            kernel,
            element,
            grid: blocks,
            threads: grid.threads as u32,
            arguments,
        };
        // SAFETY: the caller vouches for the arguments.
        self.enqueue(kernel, |device| unsafe { device.launch(&launch) })
    }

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
