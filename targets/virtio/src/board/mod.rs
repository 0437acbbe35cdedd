//! QEMU's `virt` boards: their memory maps, and the start of each core.
#![allow(unsafe_code)]

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "riscv32", path = "riscv32.rs")]
mod arch;

use core::ptr::{self, NonNull};

pub use arch::{CACHE, CACHED_RAM, Cache, UNCACHED_RAM, core_index, start_second_core};
use hetmem::embedded::Wait;
use virtio_drivers::transport::mmio::MmioTransport;
use virtio_drivers::transport::{DeviceType, Transport};

pub const CORES: usize = 2;

/// The first block device in the board's virtio slots.
///
/// # Safety
///
/// No other transport exists.
pub unsafe fn block_device() -> Option<MmioTransport<'static>> {
    let mut devices = arch::VIRTIO_SLOTS.step_by(arch::VIRTIO_SLOT_BYTES).filter_map(|address| {
        let registers = NonNull::new(ptr::with_exposed_provenance_mut(address))?;
        // SAFETY: the slot's registers are mapped as a device, and nothing else uses them.
        unsafe { MmioTransport::new(registers, arch::VIRTIO_SLOT_BYTES) }.ok()
    });
    devices.find(|device| device.device_type() == DeviceType::Block)
}

/// Sleeps for 100 µs. An emulated core that spun instead would take its host's time from the device.
pub fn nap() {
    arch::sleep(arch::ticks_per_second() / 10_000);
}

/// Polls for up to 20 seconds, so that a lost core or request ends in an error and not in a hang.
pub struct Patient;

impl Wait for Patient {
    fn until(&self, done: &dyn Fn() -> bool) {
        let start = arch::ticks();
        while !done() && arch::ticks().wrapping_sub(start) < 20 * arch::ticks_per_second() {
            nap();
        }
    }
}

extern "C" fn trap(cause: usize, address: usize) -> ! {
    panic!("core {} trapped at {address:#x} with cause {cause:#x}", core_index())
}
