//! A real card: candle's device, with its stream, allocations and cuBLAS handle.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ffi::c_void;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::cuda::cudarc::cublas::{self, CudaBlas};
use candle_core::cuda::cudarc::driver::{self, result, sys};
use candle_core::cuda::cudarc::nvrtc::Ptx;
use driver::{CudaContext, CudaEvent, CudaFunction, CudaModule, CudaSlice, CudaStream, DevicePtr, DriverError};
use pipe_contract::{Error, Result};

use super::card::{Card, Properties};
use super::device::{Address, Device, Element, Gemm, Launch, Operand};
use crate::Portable;

/// Uploads pass through this many pinned buffers in turn, so the host can be as many ahead of the card.
const STAGES: usize = 128;
const STAGE_BYTES: usize = 256 << 10;

pub fn count() -> Result<usize> {
    CudaContext::device_count().map(|count| count as usize).map_err(|cause| {
        Error::usage(format!("CUDA finds no card: {cause}")).remedy("see `nvidia-smi`, or use --device cpu")
    })
}

pub fn open(ordinal: usize) -> Result<Card> {
    // candle's default stream is another one in each thread, and buffers are reused in the order of one queue.
    let device = candle_core::CudaDevice::new_with_stream(ordinal)
        .map_err(|cause| Error::failure(format!("cannot open card {ordinal}: {cause}")))?;
    let (stream, blas) = (device.cuda_stream(), device.cublas_handle());
    // cuBLAS may otherwise add the parts of a split product in bf16.
    let mode = cublas::sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    // SAFETY: the handle is live, and nothing else uses it yet.
    unsafe { cublas::sys::cublasSetMathMode(*blas.handle(), mode) }.result().map_err(blas_failed)?;
    let properties = properties(stream.context()).map_err(failed("reading the card's properties"))?;
    let driver = Driver { stream, blas, state: Mutex::default() };
    Ok(Card { properties, device: Arc::new(driver), portable: Portable::on(candle_core::Device::Cuda(device)) })
}

fn properties(context: &CudaContext) -> Result<Properties, DriverError> {
    let ((free_bytes, total_bytes), mut version) = (context.mem_get_info()?, 0);
    // SAFETY: it writes one integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    let driver = format!("CUDA {}.{}", version / 1000, version % 1000 / 10);
    Ok(Properties { name: context.name()?, generation: context.compute_capability()?, driver, total_bytes, free_bytes })
}

pub fn failed(work: &str) -> impl Fn(DriverError) -> Error {
    move |cause| match cause.0 {
        sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => Error::out_of_memory("the card is out of memory"),
        _ => Error::failure(format!("CUDA failed in {work}: {cause}"))
            .remedy("`pipe doctor` checks the card, and --engine portable does without our kernels"),
    }
}

fn blas_failed(cause: cublas::result::CublasError) -> Error {
    match cause.0 {
        cublas::sys::cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => Error::out_of_memory("the card is out of memory"),
        _ => Error::failure(format!("cuBLAS failed: {cause}")).remedy("`pipe doctor` checks the card"),
    }
}

/// The kernels, as `build.rs` compiled them.
fn image(element: Element) -> Ptx {
    Ptx::from_binary(match element {
        Element::F32 => include_bytes!(concat!(env!("OUT_DIR"), "/f32.fatbin")).to_vec(),
        Element::Bf16 => include_bytes!(concat!(env!("OUT_DIR"), "/bf16.fatbin")).to_vec(),
    })
}

struct Driver {
    stream: Arc<CudaStream>,
    blas: Arc<CudaBlas>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    allocations: BTreeMap<Address, CudaSlice<u8>>,
    modules: HashMap<Element, Arc<CudaModule>>,
    functions: HashMap<(Element, &'static str), CudaFunction>,
    /// Oldest first, each with the end of its last copy.
    stages: VecDeque<(driver::PinnedHostSlice<u8>, CudaEvent)>,
}

impl Driver {
    /// Makes the card this thread's, and this thread the only one that uses it.
    fn enter(&self) -> Result<MutexGuard<'_, State>, DriverError> {
        self.stream.context().bind_to_thread()?;
        Ok(self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn on_card<R>(&self, name: &str, work: impl FnOnce(&mut State) -> Result<R, DriverError>) -> Result<R> {
        self.enter().and_then(|mut state| work(&mut state)).map_err(failed(name))
    }

    fn function(&self, state: &mut State, launch: &Launch) -> Result<sys::CUfunction, DriverError> {
        let module = match state.modules.entry(launch.element) {
            Entry::Occupied(loaded) => loaded.into_mut(),
            Entry::Vacant(place) => place.insert(self.stream.context().load_module(image(launch.element))?),
        };
        Ok(match state.functions.entry((launch.element, launch.kernel)) {
            Entry::Occupied(loaded) => loaded.get().cu_function(),
            Entry::Vacant(place) => place.insert(module.load_function(launch.kernel)?).cu_function(),
        })
    }
}

impl Drop for Driver {
    /// Queued work may still read the pinned buffers and the modules.
    fn drop(&mut self) {
        self.stream.synchronize().ok();
    }
}

impl Device for Driver {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        self.on_card("an allocation", |state| {
            // SAFETY: any bits are valid bytes.
            let memory = unsafe { self.stream.alloc::<u8>(bytes) }?;
            let address = Address(memory.device_ptr(&self.stream).0);
            state.allocations.insert(address, memory);
            Ok(address)
        })
    }

    fn free(&self, address: Address) {
        self.enter().map(|mut state| state.allocations.remove(&address)).ok();
    }

    fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        self.on_card("an upload", |state| {
            for (part, start) in from.chunks(STAGE_BYTES).zip((0..).step_by(STAGE_BYTES)) {
                if state.stages.len() < STAGES {
                    // SAFETY: only what has been written to it is ever read.
                    let pinned = unsafe { self.stream.context().alloc_pinned(STAGE_BYTES) }?;
                    state.stages.push_front((pinned, self.stream.context().new_event(None)?));
                }
                let (pinned, copied) = &mut state.stages[0];
                copied.synchronize()?;
                let staged = &mut pinned.as_mut_slice()?[..part.len()];
                staged.copy_from_slice(part);
                // SAFETY: the target has room, and the stage stays as it is until `copied` has been waited for.
                unsafe { result::memcpy_htod_async(to.after(start).0, staged, self.stream.cu_stream()) }?;
                copied.record(&self.stream)?;
                state.stages.rotate_left(1);
            }
            Ok(())
        })
    }

    fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        self.on_card("queued work", |_| {
            // SAFETY: the source has as many bytes, and `to` stays borrowed until the queue is empty.
            unsafe { result::memcpy_dtoh_async(to, from.0, self.stream.cu_stream()) }?;
            self.stream.synchronize()
        })
    }

    fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: both lie in live allocations, as the trait demands.
        self.on_card("a copy", |_| unsafe { result::memcpy_dtod_async(to.0, from.0, bytes, self.stream.cu_stream()) })
    }

    fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: as for `copy`.
        self.on_card("a fill", |_| unsafe { result::memset_d8_async(to.0, 0, bytes, self.stream.cu_stream()) })
    }

    fn launch(&self, launch: &Launch) -> Result<()> {
        self.on_card(launch.kernel, |state| {
            let (function, block) = (self.function(state, launch)?, (launch.threads, 1, 1));
            let mut values: Vec<*mut c_void> =
                launch.arguments.iter().map(|argument| argument.words.as_ptr().cast_mut().cast()).collect();
            // SAFETY: the arguments are those of the kernel, which the simulator checks in tests, and the driver
            // copies them before it returns.
            unsafe {
                result::launch_kernel(function, launch.grid.into(), block, 0, self.stream.cu_stream(), &mut values)
            }
        })
    }

    #[cfg(feature = "nccl")]
    fn stream(&self) -> Option<Arc<CudaStream>> {
        Some(Arc::clone(&self.stream))
    }

    fn wait(&self, work: &str) -> Result<()> {
        self.on_card(work, |_| self.stream.synchronize())
    }

    fn gemm(&self, &Gemm { a, b, c, m, n, k, beta }: &Gemm) -> Result<()> {
        use cublas::sys::cublasOperation_t::{CUBLAS_OP_N, CUBLAS_OP_T};
        use cublas::sys::cudaDataType_t::{CUDA_R_16BF, CUDA_R_32F};
        let _turn = self.enter().map_err(failed("a product"))?;
        let operation = |operand: Operand| if operand.transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        let kind = |operand: Operand| if operand.element == Element::Bf16 { CUDA_R_16BF } else { CUDA_R_32F };
        let alpha = 1f32;
        // SAFETY: the operands lie in live allocations, and with f32 sums the two factors are f32 on the host.
        let queued = unsafe {
            cublas::result::gemm_ex(
                *self.blas.handle(),
                operation(a),
                operation(b),
                m,
                n,
                k,
                (&raw const alpha).cast(),
                a.address.0 as *const c_void,
                kind(a),
                a.leading,
                b.address.0 as *const c_void,
                kind(b),
                b.leading,
                (&raw const beta).cast(),
                c.address.0 as *mut c_void,
                kind(c),
                c.leading,
                cublas::sys::cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublas::sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        queued.map_err(blas_failed)
    }
}
