//! The baseline, and buffers on cached RAM with the pool beneath them.
#![no_std]
#![no_main]
#![allow(unsafe_code)]

use core::hint::black_box;
use core::mem::MaybeUninit;

use hetmem::embedded::{Dram, Region, Spin, cache::CortexM7};
use hetmem::{Config, CriticalSectionLock, Fixed, Manager};

static mut SRAM: [MaybeUninit<u8>; 4096] = [MaybeUninit::uninit(); 4096];

static MEMORY: Manager<Dram<CortexM7>, CriticalSectionLock, Fixed<8>> = {
    // SAFETY: nothing else names `SRAM`.
    let sram = unsafe { Region::from_raw("SRAM", &raw mut SRAM) };
    // SAFETY: this is privileged code on a Cortex-M7.
    Manager::new(unsafe { Dram::new([sram], CortexM7, Spin) }, Config::new())
};

#[cortex_m_rt::entry]
fn main() -> ! {
    flash::finish(flash::copy_and_fill() && matches!(black_box(transfer(black_box(7))), Ok(true)))
}

/// Lends a buffer of `byte`s to a device that leaves it alone, and says whether it is intact.
fn transfer(byte: u8) -> hetmem::Result<bool> {
    let queue = MEMORY.queue()?;
    let mut buffer = MEMORY.alloc::<u8>(black_box(100))?;
    buffer.write(black_box(0..100))?.fill(byte);
    black_box(buffer.device_mut(black_box(0..100), &queue)?.address());
    // SAFETY: no transfer was started.
    unsafe { MEMORY.backend().signal_all(queue.id()) };
    Ok(buffer.read(black_box(0..100))?.iter().all(|&read| read == byte))
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    flash::finish(false)
}
