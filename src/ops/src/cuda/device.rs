//! All that the back end asks of a card. The driver and the simulator each implement it.

use pipe_contract::{Error, Result};

/// A place in a card's memory.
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

/// Work is queued in order, and only [`Self::download`] and [`Self::wait`] wait for it.
///
/// Every address that it is given lies in a live allocation, with room for all that the call will touch.
pub trait Device: Send + Sync {
    /// At a multiple of 256 bytes.
    fn allocate(&self, bytes: usize) -> Result<Address>;
    fn free(&self, address: Address);
    fn upload(&self, to: Address, from: &[u8]) -> Result<()>;
    fn download(&self, to: &mut [u8], from: Address) -> Result<()>;
    fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;
    fn zero(&self, to: Address, bytes: usize) -> Result<()>;
    fn launch(&self, launch: &Launch) -> Result<()>;
    fn gemm(&self, gemm: &Gemm) -> Result<()>;
    /// A kernel's crash shows only now. `work` names what was queued.
    fn wait(&self, work: &str) -> Result<()>;

    /// A real card's queue.
    #[cfg(feature = "nccl")]
    fn stream(&self) -> Option<std::sync::Arc<candle_core::cuda::cudarc::driver::CudaStream>> {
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
        Self { kind, size: bytes.len(), alignment: bytes.len(), words }
    }

    /// A struct that is passed by value.
    pub fn record(fields: Vec<Self>) -> Self {
        let mut record = Self { alignment: 1, ..Self::new(b'r', &[]) };
        for field in fields {
            let start = record.size.next_multiple_of(field.alignment);
            (record.size, record.alignment) = (start + field.size, record.alignment.max(field.alignment));
            let bytes = &bytemuck::bytes_of(&field.words)[..field.size];
            bytemuck::bytes_of_mut(&mut record.words)[start..record.size].copy_from_slice(bytes);
        }
        Self { size: record.size.next_multiple_of(record.alignment), ..record }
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
    i32::try_from(size).map_err(|_| Error::out_of_memory(format!("{size} rows or columns are too many for a card")))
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
