//! Buffers in Cortex-M firmware that has no allocator, so any use of the heap fails to link.
//!
//! ```text
//! cargo build --release --target thumbv7em-none-eabihf    # or thumbv6m-none-eabi
//! cargo run --release --target thumbv7em-none-eabihf      # under QEMU; exits with 0 if all is well
//! ```
#![no_std]
#![no_main]
#![allow(unsafe_code)]

mod sram;

use core::panic::PanicInfo;
use core::{array, ptr};

use cortex_m as _; // The critical section.
use hetmem::{Buffer, Config, CriticalSectionLock, DeviceMut, Fixed, Handle, Manager, Memory};
use semihosting::process::exit;

use sram::Sram;

static MEMORY: Manager<Sram, CriticalSectionLock, Fixed<8>> =
    // SAFETY: this is the program's only `Sram`.
    Manager::new(unsafe { Sram::new() }, Config::new());

#[cortex_m_rt::entry]
fn main() -> ! {
    let samples: [u16; 64] = array::from_fn(|index| index as u16);
    let expected = Ok(samples.map(|sample| sample * 2));

    let direct = double(&MEMORY, samples);
    let erased = double(Memory::from(&MEMORY), samples);

    let all_freed = MEMORY.stats().device.used == 0;
    let passed = direct == expected && erased == expected && all_freed;
    exit(if passed { 0 } else { 1 })
}

/// Sends `samples` through the device. Nothing here names a backend, a lock or a table size.
fn double<H: Handle, const N: usize>(memory: H, mut samples: [u16; N]) -> hetmem::Result<[u16; N]> {
    let queue = memory.queue()?;
    let mut buffer: Buffer<u16, H> = memory.alloc(N)?;
    buffer.write(..)?.copy_from_slice(&samples);
    peripheral(&mut buffer.device_mut(.., &queue)?)?;
    samples.copy_from_slice(&buffer.read(..)?);
    Ok(samples)
}

/// Stands in for a bus master, which knows only an address and a count.
fn peripheral(samples: &mut DeviceMut<'_, u16, impl Handle>) -> hetmem::Result<()> {
    let no_address = hetmem::Error::Invalid("the peripheral needs a bus address");
    let first =
        ptr::with_exposed_provenance_mut::<u16>(samples.address().ok_or(no_address)? as usize);
    for index in 0..samples.len() {
        let sample = first.wrapping_add(index);
        // SAFETY: the guard gives the device these elements, and bus addresses are the core's.
        unsafe { sample.write_volatile(sample.read_volatile().wrapping_mul(2)) }
    }
    Ok(())
}

#[panic_handler]
fn panic(_: &PanicInfo<'_>) -> ! {
    exit(101)
}
