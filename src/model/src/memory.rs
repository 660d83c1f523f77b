//! How much memory this machine has.

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

#[derive(Clone, Copy)]
pub struct HostMemory {
    pub total_bytes: u64,
    /// What a new program could use without swapping.
    pub available_bytes: u64,
    pub swap_bytes: u64,
}

impl HostMemory {
    /// Returns nothing where the system does not tell.
    pub fn read() -> Option<Self> {
        let system = System::new_with_specifics(
            RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()),
        );
        let memory = Self {
            total_bytes: system.total_memory(),
            available_bytes: system.available_memory(),
            swap_bytes: system.total_swap(),
        };
        (memory.total_bytes > 0).then_some(memory)
    }
}
