//! The interface between the back end and a GPU. The driver, the simulator and the counter each
//! implement it.

use std::borrow::Cow;

use pipe_messages::{Error, Result};

use super::span::Span;

/// A place in a GPU's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

    /// Returns the address that lies `bytes` further on.
    pub fn after(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// How values are stored. The kernels are compiled once for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F32,
    Bf16,
}

impl Element {
    /// Returns the size of one value.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::Bf16 => 2,
        }
    }
}

/// One queue of work on a GPU, which CUDA calls a stream.
///
/// Only [`Self::download`] and the two waits block until the queued work is done.
///
/// An address is *valid* for some bytes if they all lie in one allocation of this device that has
/// not been freed. Freeing is queued too, so an allocation may be freed as soon as the last work on
/// it has been queued.
pub trait Device: Send + Sync {
    /// Allocates memory, at an address that is a multiple of 256.
    fn allocate(&self, bytes: usize) -> Result<Address>;

    /// Frees an allocation.
    ///
    /// # Safety
    /// `address` came from [`Self::allocate`], and is not used again.
    unsafe fn free(&self, address: Address);

    /// Copies from the host to the GPU.
    ///
    /// # Safety
    /// `to` is valid for `from.len()` bytes.
    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()>;

    /// Waits for all queued work, and copies from the GPU to the host.
    ///
    /// # Safety
    /// `from` is valid for `to.len()` bytes.
    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()>;

    /// Copies within the GPU.
    ///
    /// # Safety
    /// Both addresses are valid for `bytes`, and the two ranges do not overlap.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;

    /// Fills memory with zeros.
    ///
    /// # Safety
    /// `to` is valid for `bytes`.
    unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()>;

    /// Runs one of our kernels.
    ///
    /// # Safety
    /// The arguments match the kernel's parameters, and each address is valid for all that the
    /// grid touches through it.
    unsafe fn launch(&self, launch: &Launch) -> Result<()>;

    /// Runs a matmul in cuBLAS.
    ///
    /// # Safety
    /// Each operand's address is valid for a matrix of its shape and leading dimension.
    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()>;

    /// Waits for all queued work. A crash shows only here, and may be that of any queued kernel.
    fn wait(&self) -> Result<()>;

    /// Waits for `kernel`, which is the only work in the queue, so that an error can name it.
    fn wait_for(&self, _kernel: &str) -> Result<()> {
        self.wait()
    }

    /// Returns the real GPU behind this device, which NCCL needs.
    #[cfg(feature = "nccl")]
    fn queue(&self) -> Option<&std::sync::Arc<super::queue::Queue>> {
        None
    }
}

/// One call of a kernel.
#[derive(Clone)]
pub struct Launch {
    /// The kernel's name in its `.cuh` file.
    pub kernel: &'static str,
    /// The type of activations that the kernel was compiled for.
    pub element: Element,
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The threads in each block.
    pub threads: u32,
    pub arguments: Vec<Argument>,
    /// The FLOPs of the kernel's matmuls, if it has any.
    pub flops: f64,
}

impl Launch {
    /// Returns the name of the compiled version that can take these arguments.
    pub fn symbol(&self) -> Cow<'static, str> {
        if self.arguments.iter().all(|argument| argument.is_aligned) {
            self.kernel.into()
        } else {
            format!("{}_unaligned", self.kernel).into()
        }
    }
}

/// What sort of value an argument is. The simulator checks it against the kernel's parameter, and
/// knows it by this letter.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum ArgumentKind {
    Address = b'a',
    Integer = b'i',
    Float = b'f',
    /// A struct that is passed by value.
    Record = b'r',
}

/// The room in an argument, in 64-bit words. It holds the largest struct that a kernel takes.
const ARGUMENT_WORDS: usize = 18;

/// An argument of a kernel, laid out as C does it.
#[derive(Clone)]
pub struct Argument {
    pub kind: ArgumentKind,
    /// The size of the value, in bytes.
    pub size: usize,
    alignment: usize,
    /// The value's bytes. They are kept in words, so that they are aligned for any field.
    pub words: [u64; ARGUMENT_WORDS],
    /// The [`Span::traffic`] of all the memory that the value points to.
    pub traffic: usize,
    /// Whether [`Span::is_aligned`] holds for all that memory.
    pub is_aligned: bool,
}

impl Argument {
    /// Returns a number or an address, which C aligns to its own size.
    fn scalar(kind: ArgumentKind, bytes: &[u8]) -> Self {
        let mut words = [0; ARGUMENT_WORDS];
        bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self {
            kind,
            size: bytes.len(),
            alignment: bytes.len(),
            words,
            traffic: 0,
            is_aligned: true,
        }
    }

    /// Returns a struct with these fields, padded as C would pad them.
    pub fn record(fields: Vec<Self>) -> Self {
        let mut words = [0; ARGUMENT_WORDS];
        let mut end: usize = 0;
        let mut alignment = 1;
        for field in &fields {
            let start = end.next_multiple_of(field.alignment);
            end = start + field.size;
            bytemuck::bytes_of_mut(&mut words)[start..end].copy_from_slice(field.bytes());
            alignment = alignment.max(field.alignment);
        }
        Self {
            kind: ArgumentKind::Record,
            size: end.next_multiple_of(alignment),
            alignment,
            words,
            traffic: fields.iter().map(|field| field.traffic).sum(),
            is_aligned: fields.iter().all(|field| field.is_aligned),
        }
    }

    fn bytes(&self) -> &[u8] {
        &bytemuck::bytes_of(&self.words)[..self.size]
    }
}

/// A value that can be passed to a kernel.
pub trait ToArgument {
    /// Lays the value out. It fails if the kernel's type cannot hold it.
    fn argument(self) -> Result<Argument>;
}

impl ToArgument for Argument {
    fn argument(self) -> Result<Argument> {
        Ok(self)
    }
}

impl ToArgument for Address {
    fn argument(self) -> Result<Argument> {
        let bytes = self.0.to_ne_bytes();
        Ok(Argument::scalar(ArgumentKind::Address, &bytes))
    }
}

impl ToArgument for Span {
    fn argument(self) -> Result<Argument> {
        Ok(Argument {
            traffic: self.traffic,
            is_aligned: self.is_aligned,
            ..self.address.argument()?
        })
    }
}

impl ToArgument for usize {
    fn argument(self) -> Result<Argument> {
        let bytes = int(self)?.to_ne_bytes();
        Ok(Argument::scalar(ArgumentKind::Integer, &bytes))
    }
}

impl ToArgument for bool {
    fn argument(self) -> Result<Argument> {
        let bytes = i32::from(self).to_ne_bytes();
        Ok(Argument::scalar(ArgumentKind::Integer, &bytes))
    }
}

impl ToArgument for u32 {
    fn argument(self) -> Result<Argument> {
        Ok(Argument::scalar(ArgumentKind::Integer, &self.to_ne_bytes()))
    }
}

impl ToArgument for u64 {
    fn argument(self) -> Result<Argument> {
        Ok(Argument::scalar(ArgumentKind::Integer, &self.to_ne_bytes()))
    }
}

impl ToArgument for f32 {
    fn argument(self) -> Result<Argument> {
        Ok(Argument::scalar(ArgumentKind::Float, &self.to_ne_bytes()))
    }
}

/// Lists the arguments of a kernel, or returns from the calling function with an error.
///
/// A `usize` or a `bool` becomes an `int`, a `u32` an `unsigned`, and a `u64` a `Long`.
macro_rules! arguments {
    ($($value:expr),* $(,)?) => {
        vec![$($crate::cuda::device::ToArgument::argument($value)?),*]
    };
}
pub(super) use arguments;

/// Converts a size to an `int`, which is what kernels and cuBLAS count rows and columns in.
pub fn int(size: usize) -> Result<i32> {
    i32::try_from(size)
        .map_err(|_| Error::out_of_memory(format!("{size} rows or columns are too many for a GPU")))
}

/// A column-major matrix, as cuBLAS takes it.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: Address,
    pub element: Element,
    /// The leading dimension, which is the distance between the starts of two columns.
    pub leading: i32,
    pub transposed: bool,
}

/// The matmul `c = a · b + beta · c` with f32 sums, under the names that cuBLAS uses.
///
/// After any transposition, `a` is `[m, k]`, `b` is `[k, n]` and `c` is `[m, n]`.
#[derive(Clone, Copy)]
pub struct Gemm {
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    pub m: i32,
    pub n: i32,
    pub k: i32,
    pub beta: f32,
}
