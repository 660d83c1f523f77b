//! A real GPU: candle's device, with its stream, allocations and cuBLAS handle.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use candle_core::CudaDevice;
use candle_core::cuda::cudarc::cublas::result::{CublasError, gemm_ex};
use candle_core::cuda::cudarc::cublas::{CudaBlas, sys as blas};
use candle_core::cuda::cudarc::driver::{
    CudaEvent, CudaSlice, DevicePtr, DriverError, PinnedHostSlice, result, sys,
};
use pipe_messages::{Error, Result};

use super::device::{Address, Device, Element, Gemm, Launch, Operand};
use super::kernels::Kernels;
use super::properties::Properties;
use super::queue::{Queue, caused_by, noticed_in};

/// Uploads pass through this many pinned buffers in turn, so the host can be as many uploads ahead
/// of the GPU.
const STAGING_BUFFERS: usize = 128;
const STAGING_BYTES: usize = 256 << 10;

/// With less free memory than this, a failure of cuBLAS is taken for a lack of memory, whatever its
/// status says.
const NEARLY_FULL_BYTES: usize = 256 << 20;

/// Returns the newest CUDA that the driver runs, as `1000 × major + 10 × minor`.
pub fn driver_version() -> Result<u32, DriverError> {
    let mut version = 0;
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    Ok(version as u32)
}

/// Writes a version as `CUDA 12.9`.
pub fn version_name(version: u32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

/// Queues work on a real GPU through NVIDIA's driver and cuBLAS.
pub struct Driver {
    candle: CudaDevice,
    queue: Arc<Queue>,
    blas: Arc<CudaBlas>,
    state: Mutex<State>,
}

/// What only one thread at a time may touch.
struct State {
    allocations: BTreeMap<Address, CudaSlice<u8>>,
    kernels: Kernels,
    /// The buffer that was used longest ago comes first.
    staging: VecDeque<Staging>,
}

/// A pinned buffer, from which the GPU copies without the host's help.
struct Staging {
    bytes: PinnedHostSlice<u8>,
    /// Marks the end of the last copy from it.
    copied: CudaEvent,
}

impl Driver {
    pub fn new(candle: CudaDevice) -> Result<Self> {
        let blas = candle.cublas_handle();
        // cuBLAS may otherwise add the parts of a split matmul in bf16.
        let mode = blas::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is live, and nothing else uses it yet.
        unsafe { blas::cublasSetMathMode(*blas.handle(), mode) }
            .result()
            .map_err(blas_failure)?;
        let queue = Arc::new(Queue {
            stream: candle.cuda_stream(),
            failure: OnceLock::new(),
        });
        let state = State {
            allocations: BTreeMap::new(),
            kernels: Kernels::new()?,
            staging: VecDeque::new(),
        };
        Ok(Self {
            candle,
            queue,
            blas,
            state: Mutex::new(state),
        })
    }

    /// Returns the same GPU as candle's tensors take it.
    pub fn candle_device(&self) -> candle_core::Device {
        candle_core::Device::Cuda(self.candle.clone())
    }

    pub fn properties(&self) -> Result<Properties> {
        // Memory that earlier steps freed counts as free only after a wait.
        self.wait()?;
        self.read_properties()
            .map_err(noticed_in("reading the GPU's properties"))
    }

    fn read_properties(&self) -> Result<Properties, DriverError> {
        let context = self.queue.stream.context();
        let (free_bytes, total_bytes) = context.mem_get_info()?;
        Ok(Properties {
            name: context.name()?,
            generation: context.compute_capability()?,
            driver: version_name(driver_version()?),
            total_bytes,
            free_bytes,
        })
    }

    /// Makes the GPU this thread's current one, and keeps other threads out until the guard is
    /// dropped.
    fn enter(&self) -> Result<MutexGuard<'_, State>> {
        let context = self.queue.stream.context();
        context
            .bind_to_thread()
            .map_err(noticed_in("queued work"))?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn raw_stream(&self) -> sys::CUstream {
        self.queue.stream.cu_stream()
    }

    /// Queues the upload of at most [`STAGING_BYTES`].
    ///
    /// # Safety
    /// `to` is valid for `from.len()` bytes.
    unsafe fn upload_part(
        &self,
        state: &mut State,
        to: Address,
        from: &[u8],
    ) -> Result<(), DriverError> {
        if state.staging.len() < STAGING_BUFFERS {
            let context = self.queue.stream.context();
            // SAFETY: only what has been written to the buffer is ever read.
            let bytes = unsafe { context.alloc_pinned(STAGING_BYTES) }?;
            let copied = context.new_event(None)?;
            state.staging.push_front(Staging { bytes, copied });
        }
        let staging = &mut state.staging[0];
        staging.copied.synchronize()?;
        let staged = &mut staging.bytes.as_mut_slice()?[..from.len()];
        staged.copy_from_slice(from);
        // SAFETY: the caller vouches for `to`, and the buffer stays as it is until `copied` has
        // been waited for.
        unsafe { result::memcpy_htod_async(to.0, staged, self.raw_stream()) }?;
        staging.copied.record(&self.queue.stream)?;
        state.staging.rotate_left(1);
        Ok(())
    }

    /// Finds out why a matmul was refused.
    ///
    /// cuBLAS loads its kernels on first use. When memory is short for that, it reports one of
    /// several statuses, and it reports the same ones after another kernel's crash.
    fn explain(&self, cause: CublasError) -> Error {
        let memory = self.queue.stream.context().mem_get_info();
        if let Err(crash) = self.queue.wait(noticed_in("a matmul")) {
            return crash;
        }
        let is_nearly_full = memory.is_ok_and(|(free_bytes, _)| free_bytes < NEARLY_FULL_BYTES);
        match cause.0 {
            blas::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => {
                Error::out_of_memory("the GPU is out of memory")
            }
            blas::cublasStatus_t::CUBLAS_STATUS_NOT_INITIALIZED
            | blas::cublasStatus_t::CUBLAS_STATUS_EXECUTION_FAILED
            | blas::cublasStatus_t::CUBLAS_STATUS_INTERNAL_ERROR
                if is_nearly_full =>
            {
                Error::out_of_memory(format!(
                    "the GPU is out of memory: cuBLAS failed with {:?}",
                    cause.0
                ))
            }
            _ => blas_failure(cause),
        }
    }
}

fn blas_failure(cause: CublasError) -> Error {
    Error::failure(format!("cuBLAS failed with {:?}", cause.0))
        .remedy("`pipe doctor` checks the GPU")
}

fn blas_operation(operand: Operand) -> blas::cublasOperation_t {
    if operand.transposed {
        blas::cublasOperation_t::CUBLAS_OP_T
    } else {
        blas::cublasOperation_t::CUBLAS_OP_N
    }
}

fn blas_type(operand: Operand) -> blas::cudaDataType_t {
    match operand.element {
        Element::F32 => blas::cudaDataType_t::CUDA_R_32F,
        Element::Bf16 => blas::cudaDataType_t::CUDA_R_16BF,
    }
}

impl Device for Driver {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        let mut state = self.enter()?;
        // SAFETY: any bits are valid bytes.
        let allocated = unsafe { self.queue.stream.alloc::<u8>(bytes) };
        let memory = allocated.map_err(noticed_in("an allocation"))?;
        let address = Address(memory.device_ptr(&self.queue.stream).0);
        state.allocations.insert(address, memory);
        Ok(address)
    }

    unsafe fn free(&self, address: Address) {
        // After a crash nothing can be freed, and the process is about to end.
        if let Ok(mut state) = self.enter() {
            state.allocations.remove(&address);
        }
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        let mut state = self.enter()?;
        for (index, part) in from.chunks(STAGING_BYTES).enumerate() {
            let start = to.after(index * STAGING_BYTES);
            // SAFETY: the part lies within the range that the caller vouches for.
            let queued = unsafe { self.upload_part(&mut state, start, part) };
            queued.map_err(noticed_in("an upload"))?;
        }
        Ok(())
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        let _state = self.enter()?;
        // SAFETY: the caller vouches for `from`, and `to` stays borrowed until the queue is empty.
        unsafe { result::memcpy_dtoh_async(to, from.0, self.raw_stream()) }
            .map_err(noticed_in("a download"))?;
        self.queue.wait(noticed_in("a download"))
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        let _state = self.enter()?;
        // SAFETY: the caller vouches for both ranges.
        unsafe { result::memcpy_dtod_async(to.0, from.0, bytes, self.raw_stream()) }
            .map_err(noticed_in("a copy"))
    }

    unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        let _state = self.enter()?;
        // SAFETY: the caller vouches for the range.
        unsafe { result::memset_d8_async(to.0, 0, bytes, self.raw_stream()) }
            .map_err(noticed_in("a fill"))
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let mut state = self.enter()?;
        let context = self.queue.stream.context();
        let kernels = &mut state.kernels;
        let function = kernels.function(context, launch.element, launch.symbol())?;
        let block = (launch.threads, 1, 1);
        let mut values: Vec<*mut c_void> = launch
            .arguments
            .iter()
            .map(|argument| argument.words.as_ptr().cast_mut().cast())
            .collect();
        // SAFETY: the caller vouches for the arguments, and the driver copies them before it
        // returns.
        let queued = unsafe {
            result::launch_kernel(
                function,
                launch.grid.into(),
                block,
                0,
                self.raw_stream(),
                &mut values,
            )
        };
        queued.map_err(noticed_in(launch.kernel))
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let Gemm {
            a,
            b,
            c,
            m,
            n,
            k,
            beta,
        } = *gemm;
        let _state = self.enter()?;
        let alpha = 1f32;
        // SAFETY: the caller vouches for the operands. With f32 sums, the two factors are f32
        // values on the host.
        let queued = unsafe {
            gemm_ex(
                *self.blas.handle(),
                blas_operation(a),
                blas_operation(b),
                m,
                n,
                k,
                (&raw const alpha).cast(),
                a.address.0 as *const c_void,
                blas_type(a),
                a.leading,
                b.address.0 as *const c_void,
                blas_type(b),
                b.leading,
                (&raw const beta).cast(),
                c.address.0 as *mut c_void,
                blas_type(c),
                c.leading,
                blas::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                blas::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        queued.map_err(|cause| self.explain(cause))
    }

    fn wait(&self) -> Result<()> {
        self.queue.wait(noticed_in("queued work"))
    }

    fn wait_for(&self, kernel: &str) -> Result<()> {
        self.queue.wait(caused_by(kernel))
    }

    #[cfg(feature = "nccl")]
    fn queue(&self) -> Option<&Arc<Queue>> {
        Some(&self.queue)
    }
}
