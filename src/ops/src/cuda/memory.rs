//! Buffers on a card, which are reused. One queue orders all work, so a buffer can be reused while it is still needed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;
use pipe_contract::{ErrorKind, Result};

use super::device::{Address, Device, Element};
use crate::collective::Parts;

pub struct Pool {
    pub device: Arc<dyn Device>,
    /// By size.
    spare: Mutex<BTreeSet<(usize, Address)>>,
    /// Beyond this, spare buffers are given back, since cuBLAS and the driver also need memory.
    most_bytes: usize,
    held_bytes: AtomicUsize,
    pub allocations: AtomicUsize,
    pub waits: AtomicUsize,
}

impl Pool {
    pub fn new(device: Arc<dyn Device>, most_bytes: usize) -> Arc<Self> {
        let [held_bytes, allocations, waits] = [0; 3].map(AtomicUsize::new);
        Arc::new(Self { device, spare: Mutex::default(), most_bytes, held_bytes, allocations, waits })
    }

    fn spare(&self) -> MutexGuard<'_, BTreeSet<(usize, Address)>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn free_spares(&self) {
        for (bytes, address) in std::mem::take(&mut *self.spare()) {
            self.held_bytes.fetch_sub(bytes, Ordering::Relaxed);
            self.device.free(address);
        }
    }

    /// If the card is full, it gives the spare buffers back and tries once more.
    pub fn with_room<R>(&self, work: impl Fn(&dyn Device) -> Result<R>) -> Result<R> {
        match work(&*self.device) {
            Err(error) if error.kind == ErrorKind::OutOfMemory => {
                self.free_spares();
                self.device.wait("queued work").and_then(|()| work(&*self.device))
            }
            other => other,
        }
    }

    /// Its contents are unspecified.
    pub fn buffer(self: &Arc<Self>, bytes: usize) -> Result<Buffer> {
        // Sizes come in steps of an eighth, so that batches of like size share their buffers.
        let rounded = bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 16).max(256));
        let found = self.spare().extract_if((bytes, Address::NULL)..(2 * rounded, Address::NULL), |_| true).next();
        let (capacity, address) = found.map_or_else(|| self.allocate(rounded).map(|address| (rounded, address)), Ok)?;
        Ok(Buffer { address, capacity, pool: Arc::clone(self) })
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        if self.held_bytes.load(Ordering::Relaxed) + bytes > self.most_bytes {
            self.free_spares();
        }
        let address = self.with_room(|device| device.allocate(bytes))?;
        self.allocations.fetch_add(1, Ordering::Relaxed);
        self.held_bytes.fetch_add(bytes, Ordering::Relaxed);
        Ok(address)
    }

    pub fn upload<T: Pod>(self: &Arc<Self>, values: &[T]) -> Result<Buffer> {
        let buffer = self.buffer(size_of_val(values))?;
        self.device.upload(buffer.address, bytemuck::cast_slice(values)).map(|()| buffer)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.free_spares();
    }
}

pub struct Buffer {
    pub(super) address: Address,
    pub(super) capacity: usize,
    pub(super) pool: Arc<Pool>,
}

impl Buffer {
    /// Waits for all queued work.
    pub(super) fn download<T: Pod>(&self, length: usize) -> Result<Vec<T>> {
        self.pool.waits.fetch_add(1, Ordering::Relaxed);
        let mut values = vec![T::zeroed(); length];
        self.pool.device.download(bytemuck::cast_slice_mut(&mut values), self.address).map(|()| values)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.pool.spare().insert((self.capacity, self.address));
    }
}

/// Row-major, with no gaps.
pub struct Matrix {
    pub(super) buffer: Buffer,
    pub(super) element: Element,
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl Matrix {
    pub(super) fn new(pool: &Arc<Pool>, element: Element, rows: usize, columns: usize) -> Result<Self> {
        Ok(Self { buffer: pool.buffer(rows * columns * element.bytes())?, element, rows, columns })
    }

    pub(super) fn length(&self) -> usize {
        self.rows * self.columns
    }

    pub(super) fn bytes(&self) -> usize {
        self.length() * self.element.bytes()
    }

    pub(super) fn start(&self) -> Address {
        self.buffer.address
    }

    /// The address of the value that is `offset` from the first.
    pub(super) fn at(&self, offset: usize) -> Address {
        self.start().after(offset * self.element.bytes())
    }

    pub(super) fn read(&self) -> Result<Vec<f32>> {
        if self.element == Element::F32 {
            return self.buffer.download(self.length());
        }
        let halves: Vec<u16> = self.buffer.download(self.length())?;
        Ok(halves.into_iter().map(|bits| f32::from_bits(u32::from(bits) << 16)).collect())
    }

    /// From the same place in a matrix of its shape.
    #[cfg(feature = "nccl")]
    pub(super) fn copy_part(&mut self, from: &Self, part: std::ops::Range<usize>) -> Result<()> {
        assert!(self.bytes() == from.bytes() && part.end <= self.length());
        self.buffer.pool.device.copy(self.at(part.start), from.at(part.start), part.len() * self.element.bytes())
    }

    /// When it must move, it takes twice the room.
    pub(super) fn append(mut self, more: &Self) -> Result<Self> {
        let (pool, needed) = (Arc::clone(&self.buffer.pool), self.bytes() + more.bytes());
        if needed > self.buffer.capacity {
            let larger = pool.buffer(2 * needed)?;
            pool.device.copy(larger.address, self.start(), self.bytes())?;
            self.buffer = larger;
        }
        pool.device.copy(self.at(self.length()), more.start(), more.bytes())?;
        Ok(Self { rows: self.rows + more.rows, ..self })
    }
}

impl Parts for Matrix {
    fn read_part(&self, start: usize, into: &mut [f32]) -> Result<()> {
        assert!(self.element == Element::F32 && start + into.len() <= self.length());
        self.buffer.pool.device.download(bytemuck::cast_slice_mut(into), self.at(start))
    }

    fn write_part(&mut self, start: usize, values: &[f32]) -> Result<()> {
        assert!(self.element == Element::F32 && start + values.len() <= self.length());
        self.buffer.pool.device.upload(self.at(start), bytemuck::cast_slice(values))
    }
}
