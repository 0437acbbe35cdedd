//! The one memory that both cores allocate from.
#![allow(unsafe_code)]

use hetmem::embedded::{Dram, Region};
use hetmem::{Config, Fixed, Manager, SpinLock};
use spin::Once;

use crate::board::{self, Cache, Patient};

/// The heap for what the driver and the device use at the same time.
pub const UNCACHED: &str = "uncached";

/// Up to 16 buffers in two heaps, with a queue for each core and one for the device's rings.
type SharedRam = Manager<Dram<Cache, Patient, 2>, SpinLock, Fixed<16, 2, 3>>;

pub type Ram = &'static SharedRam;

/// It is made on first use, because the processor is asked how long its cache lines are.
pub fn ram() -> Ram {
    static RAM: Once<SharedRam> = Once::new();
    RAM.call_once(|| {
        // SAFETY: the board sets this RAM aside, and this runs once.
        let cached = unsafe { Region::at("cached", board::CACHED_RAM, 64 << 10) };
        // SAFETY: likewise.
        let uncached = unsafe { Region::at(UNCACHED, board::UNCACHED_RAM, 16 << 10) };
        let regions = [cached, uncached.uncached().by_name_only()];
        // SAFETY: this is the board's own cache, and its devices use the processor's addresses.
        Manager::new(unsafe { Dram::probed(regions, board::CACHE, Patient) }, Config::new())
    })
}
