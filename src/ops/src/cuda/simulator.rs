//! The host in a GPU's place, through the library in `kernels/simulator`.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::Library;
use pipe_messages::{Error, Result};

use super::device::{Address, Device, Element, Gemm, Launch, Operand};

/// The rule that a call broke, or null.
type Violation = *const c_char;

#[repr(C)]
struct RawArgument(u8, usize, *const u64);

#[repr(C)]
struct RawOperand(u64, i32, i32, i32);

#[repr(C)]
struct RawGemm([RawOperand; 3], [i32; 3], f32);

pub struct Simulator {
    allocate: unsafe extern "C" fn(usize) -> u64,
    free: unsafe extern "C" fn(u64) -> usize,
    copy: unsafe extern "C" fn(u64, u64, usize, bool, bool) -> Violation,
    gemm: unsafe extern "C" fn(&RawGemm) -> Violation,
    launch: unsafe extern "C" fn(
        *const c_char,
        bool,
        &[u32; 3],
        u32,
        *const RawArgument,
        usize,
    ) -> Violation,
    free_bytes: AtomicUsize,
}

impl Simulator {
    pub fn load(path: &Path, free_bytes: usize) -> Result<Self> {
        // SAFETY: the library is ours, with functions of these types, and it is never unloaded.
        let load = || unsafe {
            let library = Box::leak(Box::new(Library::new(path)?));
            Ok(Self {
                allocate: *library.get("simulated_allocate")?,
                free: *library.get("simulated_free")?,
                copy: *library.get("simulated_copy")?,
                gemm: *library.get("simulated_gemm")?,
                launch: *library.get("simulated_launch")?,
                free_bytes: free_bytes.into(),
            })
        };
        load().map_err(|cause: libloading::Error| {
            Error::usage(format!(
                "cannot load the simulator {}: {cause}",
                path.display()
            ))
        })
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

fn into_result(work: &str, violation: Violation) -> Result<()> {
    if violation.is_null() {
        return Ok(());
    }
    // SAFETY: a violation is one of the library's string constants.
    let rule = unsafe { CStr::from_ptr(violation) };
    Err(Error::failure(format!(
        "CUDA failed in {work}: {}",
        rule.to_string_lossy()
    )))
}

fn raw_operand(operand: Operand) -> RawOperand {
    let is_bf16 = operand.element == Element::Bf16;
    RawOperand(
        operand.address.0,
        operand.leading,
        is_bf16.into(),
        operand.transposed.into(),
    )
}

impl Device for Simulator {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        let taken = self
            .free_bytes
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| {
                free.checked_sub(bytes)
            });
        taken.map_err(|_| Error::out_of_memory("the GPU is out of memory"))?;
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
        let name = CString::new(launch.kernel).map_err(Error::failure)?;
        let is_bf16 = launch.element == Element::Bf16;
        let arguments: Vec<_> = launch
            .arguments
            .iter()
            .map(|value| RawArgument(value.kind, value.size, value.words.as_ptr()))
            .collect();
        // SAFETY: the arguments outlive the call, and the caller vouches for the memory that the kernel touches.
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
        let raw = RawGemm(
            [gemm.a, gemm.b, gemm.c].map(raw_operand),
            [gemm.m, gemm.n, gemm.k],
            gemm.beta,
        );
        // SAFETY: the library checks each operand against its allocation.
        into_result("a matmul", unsafe { (self.gemm)(&raw) })
    }

    /// The simulator runs all work at once.
    fn wait(&self) -> Result<()> {
        Ok(())
    }
}
