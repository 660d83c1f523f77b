//! Sums gradients from GPU to GPU. The sums run on a stream of their own, beside the backward pass.

use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::sync::Arc;

use candle_core::cuda::cudarc::driver::CudaStream;
use candle_core::cuda::cudarc::nccl::{result, sys};
use pipe_machine::Ranks;
use pipe_messages::{Error, Result};

use super::device::Element;
use super::matrix::Matrix;
use super::memory::Pool;
use super::queue::{Queue, noticed_in};
use super::watchdog::Watchdog;
use crate::Collective;

/// The loader calls this before `main`, which is the only time at which no other thread can read
/// the environment.
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = prefer_repeatable_sums;

/// Turns off NVLS, whose sums inside an NVSwitch can differ from call to call, unless the user
/// chose algorithms.
extern "C" fn prefer_repeatable_sums() {
    // SAFETY: both strings end in a null, and the process has one thread. The last argument keeps
    // an existing value.
    unsafe { libc::setenv(c"NCCL_ALGO".as_ptr(), c"^NVLS".as_ptr(), 0) };
}

/// One rank's connection to the other GPUs of a training.
pub struct Nccl {
    ranks: Arc<dyn Ranks>,
    communicator: sys::ncclComm_t,
    watchdog: Watchdog,
    /// The stream of the forward and backward passes.
    work: Arc<CudaStream>,
    /// The stream of the all-reduce calls.
    sums: Arc<CudaStream>,
    /// The sums are made in this copy of the gradients, so that the backward pass may start again.
    copies: Matrix,
    /// The ranges of the gradients whose sums are queued.
    started: Vec<Range<usize>>,
}

// SAFETY: a communicator may move between threads as long as one queues work at a time, which `&mut
// self` ensures.
unsafe impl Send for Nccl {}

fn refused(cause: result::NcclError) -> Error {
    Error::failure(format!("NCCL failed with {:?}", cause.0))
        .remedy("each rank needs a GPU of its own; NCCL_DEBUG=WARN says more")
}

/// Returns the id that rank 0 makes, on every rank.
fn shared_id(ranks: &dyn Ranks) -> Result<sys::ncclUniqueId> {
    if ranks.rank() > 0 {
        return Ok(sys::ncclUniqueId {
            internal: bytemuck::pod_read_unaligned(&ranks.receive()),
        });
    }
    let id = result::get_uniqueid().map_err(refused)?;
    ranks.broadcast(bytemuck::cast_slice::<c_char, u8>(&id.internal).to_vec());
    Ok(id)
}

impl Nccl {
    /// Connects to the other ranks, to sum gradients of `length` values. Every rank calls it at
    /// once.
    pub fn join(
        ranks: Arc<dyn Ranks>,
        queue: &Arc<Queue>,
        pool: &Arc<Pool>,
        length: usize,
    ) -> Result<Self> {
        let id = shared_id(&*ranks)?;
        let copies = Matrix::new(pool, Element::F32, length, 1)?;
        let work = Arc::clone(&queue.stream);
        // This also makes the GPU the thread's current one, which is how NCCL learns of it.
        let sums = work.fork().map_err(noticed_in("making a stream"))?;
        let watchdog = Watchdog::start(Arc::clone(&ranks), Arc::clone(queue))?;

        let mut communicator = std::ptr::null_mut();
        let count = ranks.count() as i32;
        let rank = ranks.rank() as i32;
        // SAFETY: the call writes one pointer, and every rank passes the same id and count.
        let connect = || unsafe { result::comm_init_rank(&mut communicator, count, id, rank) };
        watchdog.during(connect).map_err(refused)?;
        // SAFETY: the communicator is live, and `drop` takes it from the watchdog before destroying
        // it.
        unsafe { watchdog.watch_communicator(communicator) };
        Ok(Self {
            ranks,
            communicator,
            watchdog,
            work,
            sums,
            copies,
            started: Vec::new(),
        })
    }

    fn queue_sum(&self, part: Range<usize>) -> Result<()> {
        let values = self.copies.address_of(Element::F32, part.clone()).0 as *mut c_void;
        let data_type = sys::ncclDataType_t::ncclFloat32;
        let add = sys::ncclRedOp_t::ncclSum;
        let stream = self.sums.cu_stream().cast();
        // A call that waits for all GPUs, as an allocation may, would wait forever for a sum that
        // only some have begun.
        self.ranks.local_barrier();
        // SAFETY: the part lies in `copies`, which nothing else touches until `finish` has waited
        // for this stream.
        unsafe {
            result::all_reduce(
                values,
                values,
                part.len(),
                data_type,
                add,
                self.communicator,
                stream,
            )
        }
        .map_err(refused)?;
        self.ranks.local_barrier();
        Ok(())
    }
}

impl Collective<Matrix> for Nccl {
    fn name(&self) -> &'static str {
        "nccl"
    }

    fn start(&mut self, gradients: &Matrix, part: Range<usize>) -> Result<()> {
        self.copies.copy_part(gradients, part.clone())?;
        self.sums.join(&self.work).map_err(noticed_in("a sum"))?;
        self.watchdog.during(|| self.queue_sum(part.clone()))?;
        let summed = self.sums.record_event(None).map_err(noticed_in("a sum"))?;
        self.watchdog.expect(summed);
        self.started.push(part);
        Ok(())
    }

    fn finish(&mut self, gradients: &mut Matrix) -> Result<()> {
        self.work.join(&self.sums).map_err(noticed_in("a sum"))?;
        for part in self.started.drain(..) {
            gradients.copy_part(&self.copies, part)?;
        }
        Ok(())
    }
}

impl Drop for Nccl {
    fn drop(&mut self) {
        // Nobody reads these sums any more, so only a hang matters, and the watchdog ends that.
        let _ = self.sums.synchronize();
        self.watchdog.forget_communicator();
        // SAFETY: the communicator is live and idle, and neither this thread nor the watchdog uses
        // it again.
        let destroy = || unsafe { result::comm_destroy(self.communicator) };
        let _ = self.watchdog.during(destroy);
    }
}
