//! Asks for memory to be loaded into the cache before it is needed.

use super::view::View;

pub const CACHE_LINE_BYTES: usize = 64;
/// The f32 values in a cache line.
pub const CACHE_LINE_WORDS: usize = CACHE_LINE_BYTES / size_of::<f32>();

/// Asks for a later row of `view` to be loaded, in a loop that is now at `row`.
///
/// It serves where the saved activations of a backward pass are first read, long after they left the
/// cache.
#[inline(always)]
pub fn prefetch_ahead(view: View, row: usize) {
    const ROWS_AHEAD: usize = 8;
    if row + ROWS_AHEAD < view.rows {
        prefetch(view.row(row + ROWS_AHEAD));
    }
}

/// Asks for all of `values` to be loaded into the L2 cache.
#[inline(always)]
pub fn prefetch(values: &[f32]) {
    for line in values.chunks(CACHE_LINE_WORDS) {
        prefetch_line(line.as_ptr().cast());
    }
}

/// Asks for the line at `address` to be loaded into the L2 cache.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn prefetch_line(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};

    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 CPU has it.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn prefetch_line(_address: *const u8) {}
