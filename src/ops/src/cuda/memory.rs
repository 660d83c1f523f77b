//! Buffers on a GPU, and the pool that reuses them.
//!
//! One queue orders all work, so a buffer can be handed out again while queued work still needs it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use pipe_messages::{ErrorKind, Result};

use super::device::{Address, Device};

/// Keeps freed buffers for reuse, since allocating on a GPU is slow.
pub struct Pool {
    pub device: Arc<dyn Device>,
    /// The capacity and address of each buffer that is not in use, ordered by capacity.
    spare: Mutex<BTreeSet<(usize, Address)>>,
    /// Beyond this, spare buffers are given back, since cuBLAS and the driver also need memory.
    most_bytes: usize,
    held_bytes: AtomicUsize,
    /// How often the pool has asked the device for memory.
    pub allocations: AtomicUsize,
    /// How often the host has waited for a download.
    pub waits: AtomicUsize,
}

impl Pool {
    pub fn new(device: Arc<dyn Device>, most_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            device,
            spare: Mutex::default(),
            most_bytes,
            held_bytes: AtomicUsize::new(0),
            allocations: AtomicUsize::new(0),
            waits: AtomicUsize::new(0),
        })
    }

    fn spare(&self) -> MutexGuard<'_, BTreeSet<(usize, Address)>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the spare buffers back, and waits, since the driver releases freed memory to cuBLAS
    /// only then.
    fn release_spares(&self) -> Result<()> {
        let spare = std::mem::take(&mut *self.spare());
        for (bytes, address) in spare {
            self.held_bytes.fetch_sub(bytes, Ordering::Relaxed);
            // SAFETY: a spare address came from this device, and no buffer holds it.
            unsafe { self.device.free(address) };
        }
        self.device.wait()
    }

    /// Runs `work`. If the GPU is full, it releases the spare buffers and tries once more.
    pub fn with_room<R>(&self, work: impl Fn(&dyn Device) -> Result<R>) -> Result<R> {
        match work(&*self.device) {
            Err(error) if error.kind == ErrorKind::OutOfMemory => {
                self.release_spares()?;
                work(&*self.device)
            }
            other => other,
        }
    }

    /// Returns a buffer of at least `bytes`, whose contents are unspecified.
    pub fn buffer(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        // Sizes come in steps of an eighth, so that batches of like size share their buffers.
        let step = (bytes.next_power_of_two() / 16).max(256);
        let rounded = bytes.max(1).next_multiple_of(step);
        let fitting = (bytes, Address::NULL)..(2 * rounded, Address::NULL);
        let reused = self.spare().extract_if(fitting, |_| true).next();
        let (capacity, address) = match reused {
            Some(spare) => spare,
            None => (rounded, self.allocate(rounded)?),
        };
        Ok(Buffer {
            address,
            capacity,
            pool: Arc::clone(self),
        })
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        if self.held_bytes.load(Ordering::Relaxed) + bytes > self.most_bytes {
            self.release_spares()?;
        }
        let address = self.with_room(|device| device.allocate(bytes))?;
        self.allocations.fetch_add(1, Ordering::Relaxed);
        self.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(address)
    }

    /// Returns a new buffer that holds `values`.
    pub fn upload<T: Pod>(self: &Arc<Self>, values: &[T]) -> Result<Buffer> {
        let mut buffer = self.buffer(size_of_val(values))?;
        buffer.write(0, bytemuck::cast_slice(values))?;
        Ok(buffer)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A failure here belongs to queued work whose result nobody reads.
        drop(self.release_spares());
    }
}

/// An allocation, which goes back to its pool when it is dropped. Its methods check their bounds.
pub struct Buffer {
    address: Address,
    capacity: usize,
    pool: Arc<Pool>,
}

impl Buffer {
    pub(super) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Returns the address of the first byte.
    pub(super) fn start(&self) -> Address {
        self.address
    }

    /// Returns an address that is valid for `length` bytes.
    fn address_of(&self, offset: usize, length: usize) -> Address {
        assert!(
            offset <= self.capacity && length <= self.capacity - offset,
            "a range passes the end of a buffer"
        );
        self.address.after(offset)
    }

    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<()> {
        let to = self.address_of(offset, bytes.len());
        // SAFETY: `address_of` has checked the range.
        unsafe { self.pool.device.upload(to, bytes) }
    }

    /// Waits for all queued work, and fills `bytes`.
    pub(super) fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<()> {
        let from = self.address_of(offset, bytes.len());
        self.pool.waits.fetch_add(1, Ordering::Relaxed);
        // SAFETY: `address_of` has checked the range.
        unsafe { self.pool.device.download(bytes, from) }
    }

    /// Waits for all queued work, and returns the first `length` values.
    pub(super) fn download<T: Pod>(&self, length: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); length];
        self.read(0, bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }

    /// Copies the bytes `range` of `source` to `offset`.
    pub(super) fn copy_from(
        &mut self,
        offset: usize,
        source: &Self,
        range: Range<usize>,
    ) -> Result<()> {
        assert!(
            Arc::ptr_eq(&self.pool.device, &source.pool.device),
            "the buffers are on different GPUs"
        );
        let to = self.address_of(offset, range.len());
        let from = source.address_of(range.start, range.len());
        // SAFETY: both ranges have been checked, and a buffer that is borrowed mutably is not the
        // source.
        unsafe { self.pool.device.copy(to, from, range.len()) }
    }

    pub(super) fn zero(&mut self, range: Range<usize>) -> Result<()> {
        let to = self.address_of(range.start, range.len());
        // SAFETY: `address_of` has checked the range.
        unsafe { self.pool.device.zero(to, range.len()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.spare().insert((self.capacity, self.address));
    }
}
