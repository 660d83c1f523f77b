//! A simulated GPU that lets a test watch or change the calls that reach it.

use std::sync::Arc;

use pipe_messages::Result;

use super::simulator::LIBRARY;
use crate::Gpu;
use crate::cuda::device::{Address, Device, Gemm, Launch};

const GIBIBYTE: usize = 1 << 30;

pub fn simulated_gpu() -> Gpu {
    Gpu::simulated(&LIBRARY, GIBIBYTE, GIBIBYTE).unwrap()
}

/// A GPU that passes each launch through `change`, and leaves it out if that returns false.
pub fn with_changed_launches(change: impl Fn(&mut Launch) -> bool + Send + Sync + 'static) -> Gpu {
    let mut gpu = simulated_gpu();
    gpu.device = Arc::new(TamperedDevice {
        device: gpu.device,
        change_launch: Box::new(change),
        change_gemm: Box::new(|_| ()),
    });
    gpu
}

/// A GPU that passes each GEMM through `change`.
pub fn with_changed_gemms(change: impl Fn(&mut Gemm) + Send + Sync + 'static) -> Gpu {
    let mut gpu = simulated_gpu();
    gpu.device = Arc::new(TamperedDevice {
        device: gpu.device,
        change_launch: Box::new(|_| true),
        change_gemm: Box::new(change),
    });
    gpu
}

struct TamperedDevice {
    device: Arc<dyn Device>,
    change_launch: Box<dyn Fn(&mut Launch) -> bool + Send + Sync>,
    change_gemm: Box<dyn Fn(&mut Gemm) + Send + Sync>,
}

// A changed call may break the rules of `Device`. The simulator refuses any call that would reach
// outside a buffer.
#[allow(unsafe_code)]
impl Device for TamperedDevice {
    fn allocate(&self, bytes: usize) -> Result<Address> {
        self.device.allocate(bytes)
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.free(address) }
    }

    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.upload(to, from) }
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.download(to, from) }
    }

    unsafe fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.copy(to, from, bytes) }
    }

    unsafe fn zero(&self, to: Address, bytes: usize) -> Result<()> {
        // SAFETY: the call is passed on unchanged.
        unsafe { self.device.zero(to, bytes) }
    }

    unsafe fn launch(&self, launch: &Launch) -> Result<()> {
        let mut launch = launch.clone();
        if !(self.change_launch)(&mut launch) {
            return Ok(());
        }
        // SAFETY: the tests only shrink a grid, or make a launch that the simulator refuses.
        unsafe { self.device.launch(&launch) }
    }

    unsafe fn gemm(&self, gemm: &Gemm) -> Result<()> {
        let mut gemm = *gemm;
        (self.change_gemm)(&mut gemm);
        // SAFETY: the simulator checks each operand against its allocation.
        unsafe { self.device.gemm(&gemm) }
    }

    fn wait(&self) -> Result<()> {
        self.device.wait()
    }
}
