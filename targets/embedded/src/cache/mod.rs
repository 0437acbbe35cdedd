//! Data-cache maintenance by address. Each processor's type exists only on its own architecture.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(all(target_arch = "arm", target_os = "none"))]
mod cortex_m7;
#[cfg(any(target_arch = "aarch64", test))]
mod ctr;
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
mod zicbom;

use core::sync::atomic::{Ordering, fence};

#[cfg(target_arch = "aarch64")]
pub use aarch64::Aarch64;
#[cfg(all(target_arch = "arm", target_os = "none"))]
pub use cortex_m7::CortexM7;
use hetmem_core::Align;
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
pub use zicbom::Zicbom;

/// A data cache that devices do not see.
///
/// # Safety
///
/// Each method has finished, for every core and device, when it returns. No line is longer than
/// [`granule`](Self::granule), and nothing outside the lines of the range is dropped.
pub unsafe trait Cache: 'static {
    /// What cached blocks are padded to, or `None` if there is no cache.
    const GRANULE: Option<Align>;

    /// The writeback granule of the processor that this runs on, where that can be asked.
    fn granule(&self) -> Option<Align> {
        Self::GRANULE
    }

    /// Writes the dirty lines of a range back to memory.
    ///
    /// # Safety
    ///
    /// The range is mapped, and is whole granules.
    unsafe fn clean(&self, start: *mut u8, len: usize);

    /// Drops the lines of a range. Dirty ones may be written back first, or lost.
    ///
    /// # Safety
    ///
    /// The range is mapped, and is whole granules that no reference covers.
    unsafe fn invalidate(&self, start: *mut u8, len: usize);

    /// Orders this core's accesses to memory against those of devices, and of their registers.
    fn barrier(&self);
}

/// For a processor that has no data cache, or one that its devices snoop.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoCache;

// SAFETY: there are no lines, and the barrier covers devices on each architecture that tells
// their accesses apart.
unsafe impl Cache for NoCache {
    const GRANULE: Option<Align> = None;

    unsafe fn clean(&self, _start: *mut u8, _len: usize) {}

    unsafe fn invalidate(&self, _start: *mut u8, _len: usize) {}

    fn barrier(&self) {
        device_barrier();
    }
}

/// An atomic fence orders cores among themselves, which is not enough for a bus master.
fn device_barrier() {
    fence(Ordering::SeqCst);
    #[cfg(any(target_arch = "aarch64", all(target_arch = "arm", target_os = "none")))]
    // SAFETY: a barrier only waits.
    unsafe {
        core::arch::asm!("dsb sy", options(nostack, preserves_flags));
    }
    #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
    // SAFETY: a barrier only waits.
    unsafe {
        core::arch::asm!("fence iorw, iorw", options(nostack, preserves_flags));
    }
}

/// The address of each line that `len` bytes from `start` touch, for implementing a [`Cache`].
///
/// Counting lines from the length alone would miss the last one when the start is not aligned.
pub fn lines(start: usize, len: usize, line: Align) -> impl Iterator<Item = usize> {
    let size = usize::try_from(line.bytes()).unwrap_or(1 << (usize::BITS - 1));
    let first = start & !(size - 1);
    let last = len.checked_sub(1).map(|rest| start.saturating_add(rest) & !(size - 1));
    core::iter::successors(last.map(|_| first), move |&at| (Some(at) != last).then(|| at + size))
}

#[cfg(test)]
mod tests {
    extern crate std;

    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn lines_are_exactly_those_of_the_bytes() {
        for size in [1, 4, 32, 64] {
            for (start, len) in (0..130).flat_map(|start| (0..130).map(move |len| (start, len))) {
                let touched: BTreeSet<_> =
                    (start..start + len).map(|byte| byte / size * size).collect();
                assert!(
                    lines(start, len, Align::at_least(size as u64)).eq(touched),
                    "{start} {len} {size}"
                );
            }
        }
    }

    #[test]
    fn the_last_line_of_the_address_space_does_not_wrap() {
        let line = Align::at_least(32);
        assert!(lines(usize::MAX - 32, 33, line).eq([usize::MAX - 63, usize::MAX - 31]));
        assert!(lines(usize::MAX, usize::MAX, line).eq([usize::MAX - 31]));
    }
}
