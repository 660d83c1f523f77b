//! Sums from card to card. They run on a stream of their own, beside the backward pass.

use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::CudaStream;
use candle_core::cuda::cudarc::nccl::{result, sys};
use pipe_contract::{Error, Ranks, Result};

use super::device::Element;
use super::driver::failed;
use super::memory::{Matrix, Pool};
use crate::Collective;

pub struct Nccl {
    ranks: Arc<dyn Ranks>,
    communicator: sys::ncclComm_t,
    /// The card's one queue of work.
    work: Arc<CudaStream>,
    sums: Arc<CudaStream>,
    /// Laid out as the gradients.
    copies: Matrix,
    started: Vec<Range<usize>>,
}

// SAFETY: a communicator may move between threads as long as one uses it at a time, which `&mut self` ensures.
unsafe impl Send for Nccl {}

fn refused(cause: result::NcclError) -> Error {
    Error::failure(format!("NCCL failed: {:?}", cause.0))
        .remedy("each rank needs a card of its own; NCCL_DEBUG=WARN says more")
}

impl Nccl {
    pub fn join(ranks: Arc<dyn Ranks>, work: Arc<CudaStream>, pool: &Arc<Pool>, length: usize) -> Result<Self> {
        let id = if ranks.rank() == 0 {
            let id = result::get_uniqueid().map_err(refused)?;
            ranks.tell(bytemuck::cast_slice::<c_char, u8>(&id.internal).to_vec());
            id
        } else {
            sys::ncclUniqueId { internal: bytemuck::pod_read_unaligned(&ranks.listen()) }
        };
        let copies = Matrix::new(pool, Element::F32, length, 1)?;
        // This also makes the card the thread's own, which is how NCCL learns of it.
        let sums = work.fork().map_err(failed("making a stream"))?;
        let mut communicator = std::ptr::null_mut();
        // SAFETY: it writes one pointer, and every rank passes the same id and count.
        unsafe { result::comm_init_rank(&mut communicator, ranks.count() as i32, id, ranks.rank() as i32) }
            .map_err(refused)?;
        Ok(Self { ranks, communicator, work, sums, copies, started: Vec::new() })
    }
}

impl Collective<Matrix> for Nccl {
    fn name(&self) -> &'static str {
        "nccl"
    }

    fn start(&mut self, gradients: &Matrix, part: Range<usize>) -> Result<()> {
        self.copies.copy_part(gradients, part.clone())?;
        self.sums.join(&self.work).map_err(failed("a sum"))?;
        let copy = self.copies.at(part.start).0 as *mut c_void;
        let (kind, add) = (sys::ncclDataType_t::ncclFloat32, sys::ncclRedOp_t::ncclSum);
        // A call that waits for all cards, as an allocation may, would wait forever for a sum that only some have begun.
        self.ranks.line_up();
        // SAFETY: the part lies in `copies`, which nothing else touches until `finish` has waited for this stream.
        unsafe {
            result::all_reduce(copy, copy, part.len(), kind, add, self.communicator, self.sums.cu_stream().cast())
        }
        .map_err(refused)?;
        self.ranks.line_up();
        self.started.push(part);
        Ok(())
    }

    fn finish(&mut self, gradients: &mut Matrix) -> Result<()> {
        self.work.join(&self.sums).map_err(failed("a sum"))?;
        self.started.drain(..).try_for_each(|part| gradients.copy_part(&self.copies, part))
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        self.sums.synchronize().ok();
        // SAFETY: the communicator is live and idle, and is not used again.
        unsafe { result::comm_destroy(self.communicator) }.ok();
    }
}
