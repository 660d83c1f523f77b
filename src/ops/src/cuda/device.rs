//! All that the back end asks of a GPU. The driver and the simulator each implement it.

use pipe_messages::{Error, Result};

/// A place in a GPU's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Address {
    pub const NULL: Self = Self(0);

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
    pub fn bytes(self) -> usize {
        if self == Self::F32 { 4 } else { 2 }
    }
}

/// One queue of work on a GPU. Only [`Self::download`] and the two waits block until the queued work is done.
///
/// An address is *valid* for some bytes if they all lie in one allocation of this device that has not been freed.
/// Freeing is queued too, so an allocation may be freed as soon as the last work on it has been queued.
pub trait Device: Send + Sync {
    /// Returns an address that is a multiple of 256 bytes.
    fn allocate(&self, bytes: usize) -> Result<Address>;

    /// # Safety
    /// `address` came from [`Self::allocate`], and is not used again.
    unsafe fn free(&self, address: Address);

    /// # Safety
    /// `to` is valid for `from.len()` bytes.
    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()>;

    /// # Safety
    /// `from` is valid for `to.len()` bytes.
    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()>;

    /// # Safety
    /// Both addresses are valid for `bytes`, and the two ranges do not overlap.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;

    /// # Safety
    /// `to` is valid for `bytes`.
    unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()>;

    /// # Safety
    /// The arguments match the kernel's parameters, and each address is valid for all that the grid touches through it.
    unsafe fn launch(&self, launch: &Launch) -> Result<()>;

    /// # Safety
    /// Each operand's address is valid for a matrix of its shape and leading dimension.
    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()>;

    /// Waits for all queued work. A crash shows only now, and may be that of any kernel in the queue.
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

#[derive(Clone)]
pub struct Launch {
    pub kernel: &'static str,
    pub element: Element,
    pub grid: [u32; 3],
    pub threads: u32,
    pub arguments: Vec<Argument>,
}

/// A kernel's parameter, laid out as C does it.
#[derive(Clone)]
pub struct Argument {
    /// 'a' for an address, 'i' for an integer, 'f' for a float, 'r' for a record.
    pub kind: u8,
    pub size: usize,
    alignment: usize,
    pub words: [u64; 12],
}

impl Argument {
    fn new(kind: u8, bytes: &[u8]) -> Self {
        let mut words = [0; 12];
        bytemuck::bytes_of_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self {
            kind,
            size: bytes.len(),
            alignment: bytes.len(),
            words,
        }
    }

    /// A struct that is passed by value.
    pub fn record(fields: Vec<Self>) -> Self {
        let mut record = Self {
            alignment: 1,
            ..Self::new(b'r', &[])
        };
        for field in fields {
            let start = record.size.next_multiple_of(field.alignment);
            (record.size, record.alignment) =
                (start + field.size, record.alignment.max(field.alignment));
            let bytes = &bytemuck::bytes_of(&field.words)[..field.size];
            bytemuck::bytes_of_mut(&mut record.words)[start..record.size].copy_from_slice(bytes);
        }
        Self {
            size: record.size.next_multiple_of(record.alignment),
            ..record
        }
    }
}

pub trait ToArgument {
    fn argument(self) -> Result<Argument>;
}

macro_rules! to_argument {
    ($($type:ty: |$value:ident| $argument:expr;)*) => {$(
        impl ToArgument for $type {
            fn argument(self) -> Result<Argument> {
                let $value = self;
                Ok($argument)
            }
        }
    )*};
}

to_argument! {
    Argument: |argument| argument;
    Address: |address| Argument::new(b'a', &address.0.to_ne_bytes());
    usize: |size| Argument::new(b'i', &int(size)?.to_ne_bytes());
    bool: |flag| Argument::new(b'i', &i32::from(flag).to_ne_bytes());
    u32: |bits| Argument::new(b'i', &bits.to_ne_bytes());
    u64: |length| Argument::new(b'i', &length.to_ne_bytes());
    f32: |value| Argument::new(b'f', &value.to_ne_bytes());
}

/// A `usize` or a `bool` becomes an `int`, a `u32` an `unsigned`, and a `u64` a `Long`.
macro_rules! arguments {
    ($($value:expr),* $(,)?) => { vec![$($crate::cuda::device::ToArgument::argument($value)?),*] };
}
pub(super) use arguments;

/// Kernels and cuBLAS count rows and columns in 32 bits.
pub fn int(size: usize) -> Result<i32> {
    i32::try_from(size)
        .map_err(|_| Error::out_of_memory(format!("{size} rows or columns are too many for a GPU")))
}

/// A column-major matrix, as cuBLAS takes it.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: Address,
    pub element: Element,
    /// The distance between columns.
    pub leading: i32,
    pub transposed: bool,
}

/// `c = a · b + beta · c` with f32 sums, where `c` is `[m, n]` and the depth is `k`.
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
