//! A simulated GPU, which runs the kernels on the host through the library in `kernels/simulator`.
//!
//! The `repr(C)` structs and the function types here mirror `simulator.h`.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::Library;
use pipe_messages::{Error, Result};

use super::device::{Address, Argument, Device, Element, Gemm, Launch, Operand};

/// The rule that a call broke, or null.
type Violation = *const c_char;

#[repr(C)]
struct RawArgument {
    kind: u8,
    size: usize,
    value: *const u64,
}

impl RawArgument {
    /// The result points into `argument`.
    fn new(argument: &Argument) -> Self {
        Self {
            kind: argument.kind as u8,
            size: argument.size,
            value: argument.words.as_ptr(),
        }
    }
}

#[repr(C)]
struct RawOperand {
    address: u64,
    leading: i32,
    bf16: i32,
    transposed: i32,
}

impl RawOperand {
    fn new(operand: Operand) -> Self {
        Self {
            address: operand.address.0,
            leading: operand.leading,
            bf16: i32::from(operand.element == Element::Bf16),
            transposed: i32::from(operand.transposed),
        }
    }
}

#[repr(C)]
struct RawGemm {
    a: RawOperand,
    b: RawOperand,
    c: RawOperand,
    m: i32,
    n: i32,
    k: i32,
    beta: f32,
}

/// The functions of the loaded library, and the memory that the simulated GPU has left.
pub struct Simulator {
    allocate: unsafe extern "C" fn(bytes: usize) -> u64,
    free: unsafe extern "C" fn(address: u64) -> usize,
    copy: unsafe extern "C" fn(
        to: u64,
        from: u64,
        bytes: usize,
        to_gpu: bool,
        from_gpu: bool,
    ) -> Violation,
    gemm: unsafe extern "C" fn(gemm: &RawGemm) -> Violation,
    launch: unsafe extern "C" fn(
        name: *const c_char,
        bf16: bool,
        grid: &[u32; 3],
        threads: u32,
        arguments: *const RawArgument,
        count: usize,
    ) -> Violation,
    free_bytes: AtomicUsize,
}

impl Simulator {
    /// Loads the library at `path`, as a GPU with `free_bytes` of memory.
    pub fn load(path: &Path, free_bytes: usize) -> Result<Self> {
        Self::find_functions(path, free_bytes).map_err(|cause| {
            let path = path.display();
            Error::usage(format!("cannot load the simulator {path}: {cause}"))
        })
    }

    fn find_functions(path: &Path, free_bytes: usize) -> Result<Self, libloading::Error> {
        // SAFETY: the library is ours, with functions of these types. It is leaked, so it is never
        // unloaded and their addresses stay valid.
        unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self {
                allocate: *library.get("simulated_allocate")?,
                free: *library.get("simulated_free")?,
                copy: *library.get("simulated_copy")?,
                gemm: *library.get("simulated_gemm")?,
                launch: *library.get("simulated_launch")?,
                free_bytes: AtomicUsize::new(free_bytes),
            })
        }
    }

    /// Copies `bytes`, or writes zeros if `from` is the host's null address.
    ///
    /// # Safety
    /// A side that is on the host has room for `bytes`.
    unsafe fn transfer(&self, to: Side, from: Side, bytes: usize) -> Result<()> {
        // SAFETY: the library checks the GPU's side, and the caller vouches for the host's.
        let violation = unsafe {
            (self.copy)(
                to.address,
                from.address,
                bytes,
                to.is_on_gpu,
                from.is_on_gpu,
            )
        };
        into_result("a copy", violation)
    }
}

/// The source or the destination of a copy.
struct Side {
    address: u64,
    is_on_gpu: bool,
}

impl Side {
    fn gpu(address: Address) -> Self {
        Self {
            address: address.0,
            is_on_gpu: true,
        }
    }

    fn host(pointer: *const u8) -> Self {
        Self {
            address: pointer as u64,
            is_on_gpu: false,
        }
    }
}

/// Turns a broken rule into the error that a real GPU would give for `work`.
fn into_result(work: &str, violation: Violation) -> Result<()> {
    if violation.is_null() {
        return Ok(());
    }
    // SAFETY: a violation is one of the library's string constants.
    let rule = unsafe { CStr::from_ptr(violation) };
    let rule = rule.to_string_lossy();
    Err(Error::failure(format!("CUDA failed in {work}: {rule}")))
}

impl Device for Simulator {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        let order = Ordering::Relaxed;
        let subtract = |free_bytes: usize| free_bytes.checked_sub(bytes);
        let reservation = self.free_bytes.fetch_update(order, order, subtract);
        if reservation.is_err() {
            return Err(Error::out_of_memory("the GPU is out of memory"));
        }
        // SAFETY: the library takes any size.
        Ok(Address(unsafe { (self.allocate)(bytes) }))
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the caller frees an address that it was given, once.
        let bytes = unsafe { (self.free)(address.0) };
        self.free_bytes.fetch_add(bytes, Ordering::Relaxed);
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: the host's side is a slice of this length.
        unsafe { self.transfer(Side::gpu(to), Side::host(from.as_ptr()), from.len()) }
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // SAFETY: the host's side is a mutable slice of this length.
        unsafe { self.transfer(Side::host(to.as_mut_ptr()), Side::gpu(from), to.len()) }
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: neither side is on the host.
        unsafe { self.transfer(Side::gpu(to), Side::gpu(from), bytes) }
    }

    unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the library does not read a null source.
        unsafe { self.transfer(Side::gpu(to), Side::host(std::ptr::null()), bytes) }
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let name = CString::new(&*launch.symbol()).map_err(Error::failure)?;
        let is_bf16 = launch.element == Element::Bf16;
        let arguments: Vec<_> = launch.arguments.iter().map(RawArgument::new).collect();
        // SAFETY: the arguments outlive the call, and the caller vouches for the memory that the
        // kernel touches.
        let violation = unsafe {
            (self.launch)(
                name.as_ptr(),
                is_bf16,
                &launch.grid,
                launch.threads,
                arguments.as_ptr(),
                arguments.len(),
            )
        };
        into_result(launch.kernel, violation)
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let raw = RawGemm {
            a: RawOperand::new(gemm.a),
            b: RawOperand::new(gemm.b),
            c: RawOperand::new(gemm.c),
            m: gemm.m,
            n: gemm.n,
            k: gemm.k,
            beta: gemm.beta,
        };
        // SAFETY: the library checks each operand against its allocation.
        let violation = unsafe { (self.gemm)(&raw) };
        into_result("a matmul", violation)
    }

    /// There is nothing to wait for, since the simulator finishes each call before it returns.
    fn wait(&self) -> Result<()> {
        Ok(())
    }
}
