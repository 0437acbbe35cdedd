//! Real DMA on two cores: virtio-drivers, unmodified, gets all its memory from hetmem.
//!
//! The disk has 256 sectors. The cores share the work of copying its first half to its second with
//! every bit inverted, and of reading that back. QEMU exits with 0 if all is well.
//!
//! ```text
//! mkdir -p target && head -c 131072 /dev/urandom > target/disk.img
//! cargo run --release --target aarch64-unknown-none    # or riscv32imac-unknown-none-elf
//! ```
//!
//! QEMU has no caches. `invert` and `shares` serve any memory, so hetmem's `virtio_on_sim` test
//! runs them on a simulator that does.
#![no_std]
#![no_main]

mod board;
mod disk;
mod hal;
mod invert;
mod memory;
mod shares;

use hetmem::embedded::Wait;
use semihosting::println;
use semihosting::process::exit;
use spin::Once;

use board::{CORES, Patient, core_index};
use disk::VirtioDisk;
use hal::Lane;
use invert::{HALF, SECTOR_BYTES, invert};
use memory::ram;

/// How often each core does its share, to give the two more chances to collide.
const PASSES: usize = 4;
const SECTORS_PER_CORE: usize = HALF / CORES;

static DISK: VirtioDisk = VirtioDisk::new();
static TALLIES: [Once<Tally>; CORES] = [const { Once::new() }; CORES];

/// The bytes that one core shared with the device.
struct Tally {
    in_place: usize,
    bounced: usize,
}

extern "C" fn first_core() -> ! {
    #[allow(unsafe_code)]
    // SAFETY: this is the only transport.
    let transport = unsafe { board::block_device() }.expect("the board has a block device");
    let sectors = DISK.open(transport).expect("the device starts");
    assert!(sectors >= 2 * HALF as u64, "the disk has only {sectors} sectors");

    board::start_second_core();
    work();
    Patient.until(&|| TALLIES.iter().all(Once::is_completed));
    check_cores();
    DISK.close().expect("the device flushes");
    check_memory();
    exit(0)
}

extern "C" fn second_core() -> ! {
    work();
    loop {
        board::nap();
    }
}

fn work() {
    let (core, lane) = (core_index(), Lane::of_this_core());
    let first = core * SECTORS_PER_CORE;
    for pass in 0..PASSES {
        let sectors = first..first + SECTORS_PER_CORE;
        if let Err(failure) = invert(&DISK, &lane.queue, sectors, core * PASSES + pass) {
            println!("core {core}: {failure}");
            exit(1);
        }
    }
    let shares = lane.shares.lock();
    TALLIES[core].call_once(|| Tally { in_place: shares.in_place, bounced: shares.bounced });
}

fn check_cores() {
    for (core, tally) in TALLIES.iter().enumerate() {
        let Tally { in_place, bounced } = tally.get().expect("each core finishes");
        println!("core {core}: {in_place} B in place, {bounced} B bounced");
        // Each sector is read, written and read back, and none is copied on the way.
        assert_eq!(*in_place, 3 * PASSES * SECTORS_PER_CORE * SECTOR_BYTES);
    }
}

fn check_memory() {
    ram().reclaim().expect("the queues can be polled");
    ram().validate().expect("the tables are sound");
    let stats = ram().stats();
    assert_eq!((stats.device.used, stats.device.pending), (0, 0), "memory leaked");
    assert_eq!(stats.frees, stats.allocations, "buffers leaked");
    println!("ok: {} requests, {} buffers, none leaked", DISK.requests(), stats.allocations);
}
