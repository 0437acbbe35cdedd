//! A pipeline under Embassy on a Cortex-M7. An interrupt allocates, frees and signals while the
//! tasks do too, and its signals wake the tasks that await them.
//!
//! ```text
//! camera ──CAPTURED──▶ filter ──FILTERED──▶ pack ──PACKED──▶ transmitter
//! (interrupt)          (task)               (task)           (interrupt)
//! ```
//!
//! Under QEMU it exits with 0 if all is well. Its output is a defmt log, which `decode` prints:
//!
//! ```text
//! cargo run --release --target thumbv7em-none-eabihf > target/log
//! cargo run --manifest-path decode/Cargo.toml target/thumbv7em-none-eabihf/release/cortex-m7 < target/log
//! ```
#![no_std]
#![no_main]

mod board;
mod camera;
mod frame;
mod memory;
mod polls;
mod tasks;
mod transmitter;

use core::panic::PanicInfo;

use defmt::{assert, assert_eq, error, info, unwrap};
use defmt_semihosting as _;
use embassy_executor::Spawner;
use hetmem::backend::Backend;
use hetmem::trace::{DefmtSink, Kind, RingSink};
use hetmem::{Error, Result, State};
use semihosting::process::exit;

use frame::FRAMES;
use memory::{DESCRIPTORS, MEMORY};

static LOG: DefmtSink = DefmtSink::new();
static LATEST: RingSink<32> = RingSink::new();

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let core = unwrap!(cortex_m::Peripherals::take());
    unwrap!(MEMORY.start_recording(&LOG));
    unwrap!(introduce());
    unwrap!(MEMORY.start_recording(&LATEST));
    let start = unwrap!(LATEST.drain().next()).sequence;

    spawner.spawn(unwrap!(tasks::filter()));
    spawner.spawn(unwrap!(tasks::pack()));
    let counts = unwrap!(board::run(core.SYST).await);

    info!("verified {} frames", counts.verified);
    info!("interrupts: {}", counts.interrupts);
    info!("interrupts inside a task's allocation: {}", counts.inside_allocation);
    info!("of which allocated: {}", counts.allocated_inside);
    info!("of which freed: {}", counts.freed_inside);
    assert_eq!(counts.verified, FRAMES);
    assert!(counts.allocated_inside > 0 && counts.freed_inside > 0);
    polls::READS.check("reads");
    polls::ALLOCATIONS.check("allocations");

    unwrap!(check_for_leaks());
    check_the_ring(start);
    info!("cortex-m7: passed");
    exit(0)
}

/// Logs the regions, a state and an error.
#[allow(unsafe_code)]
fn introduce() -> Result<()> {
    for heap in MEMORY.backend().heaps() {
        info!("region {=str}: {}", heap.name, heap.sharing);
    }

    let queue = MEMORY.queue()?;
    let mut buffer = MEMORY.alloc::<u8>(64)?;
    buffer.label("test card; 50% grey");
    buffer.write(..)?.fill(1);
    // SAFETY: no transfer was started.
    unsafe { MEMORY.backend().signal(buffer.device_mut(.., &queue)?.finish()?) };
    let state = buffer.info()?.state;
    info!("state after a device write: {}", state);
    assert_eq!(state, State::DeviceDirty);

    let refusal = unwrap!(MEMORY.alloc_with::<u8>(1024, DESCRIPTORS).err());
    info!("a descriptor of 1 KiB: {}", refusal);
    assert!(matches!(refusal, Error::OutOfMemory(_)));
    Ok(())
}

fn check_for_leaks() -> Result<()> {
    MEMORY.reclaim()?;
    MEMORY.validate()?;
    let stats = MEMORY.stats();
    info!("stats: {}", stats);
    assert_eq!((stats.device.used, stats.device.pending), (0, 0));
    assert_eq!(stats.frees, stats.allocations);
    info!("tables valid, {} buffers allocated and freed", stats.frees);
    Ok(())
}

/// Tasks and interrupts both recorded, and each event after `start` was either kept or counted.
fn check_the_ring(start: u64) {
    let (mut events, mut latest) = (0, 0);
    for event in LATEST.drain() {
        events += if let Kind::Dropped { count, .. } = event.kind { count } else { 1 };
        latest = event.sequence.max(latest);
    }
    info!("{} events, of which the ring dropped {}", events, LATEST.dropped());
    assert_eq!((events, events - LATEST.dropped()), (latest - start, 32));
}

#[panic_handler]
fn panic(panic: &PanicInfo<'_>) -> ! {
    error!("{}", defmt::Display2Format(panic));
    exit(101)
}

/// defmt's own assertions have logged their message already.
#[defmt::panic_handler]
fn logged_panic() -> ! {
    exit(101)
}
