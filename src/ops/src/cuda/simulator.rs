//! The host in a card's place, through the library in `kernels/simulator`.

use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use libloading::Library;
use pipe_contract::{Error, Result};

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
    launch: unsafe extern "C" fn(*const c_char, bool, &[u32; 3], u32, *const RawArgument, usize) -> Violation,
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
            Error::usage(format!("cannot load the simulator {}: {cause}", path.display()))
        })
    }

    /// Each side is an address, and whether that is on the card.
    fn transfer(&self, to: (u64, bool), from: (u64, bool), bytes: usize) -> Result<()> {
        // SAFETY: the library checks the card's side, and callers pass a slice of `bytes` for the host's.
        verdict("a copy", unsafe { (self.copy)(to.0, from.0, bytes, to.1, from.1) })
    }
}

fn verdict(work: &str, violation: Violation) -> Result<()> {
    if violation.is_null() {
        return Ok(());
    }
    // SAFETY: it is one of the library's string constants.
    Err(Error::failure(format!("CUDA failed in {work}: {}", unsafe { CStr::from_ptr(violation) }.to_string_lossy())))
}

impl Device for Simulator {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        let taken = self.free_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(bytes));
        taken.map_err(|_| Error::out_of_memory("the card is out of memory"))?;
        // SAFETY: it takes any size.
        Ok(Address(unsafe { (self.allocate)(bytes) }))
    }

    fn free(&self, address: Address) {
        // SAFETY: a buffer frees the address that it was given, once.
        self.free_bytes.fetch_add(unsafe { (self.free)(address.0) }, Ordering::Relaxed);
    }

    fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        self.transfer((to.0, true), (from.as_ptr() as u64, false), from.len())
    }

    fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        self.transfer((to.as_mut_ptr() as u64, false), (from.0, true), to.len())
    }

    fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        self.transfer((to.0, true), (from.0, true), bytes)
    }

    fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        self.transfer((to.0, true), (0, false), bytes)
    }

    fn launch(&self, Launch { kernel, element, grid, threads, arguments }: &Launch) -> Result<()> {
        let (name, bf16) = (CString::new(*kernel).map_err(Error::failure)?, *element == Element::Bf16);
        let raw: Vec<_> =
            arguments.iter().map(|value| RawArgument(value.kind, value.size, value.words.as_ptr())).collect();
        // SAFETY: the library checks the arguments against the kernel's, and they outlive the call.
        verdict(kernel, unsafe { (self.launch)(name.as_ptr(), bf16, grid, *threads, raw.as_ptr(), raw.len()) })
    }

    fn wait(&self, _work: &str) -> Result<()> {
        Ok(())
    }

    fn gemm(&self, &Gemm { a, b, c, m, n, k, beta }: &Gemm) -> Result<()> {
        let raw = |Operand { address, element, leading, transposed }| {
            RawOperand(address.0, leading, (element == Element::Bf16).into(), transposed.into())
        };
        // SAFETY: the library checks each operand against its allocation.
        verdict("a product", unsafe { (self.gemm)(&RawGemm([a, b, c].map(raw), [m, n, k], beta)) })
    }
}
