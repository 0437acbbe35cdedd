//! The program's memory: a cached region for pixels, and an uncached one for descriptors.
#![allow(unsafe_code)]

use hetmem::embedded::cache::CortexM7;
use hetmem::embedded::{Dram, Region, Spin, Wakers};
use hetmem::{Config, CriticalSectionLock, Fixed, Manager, Options, Traced};

/// Two tasks await its fences.
type Ram = Manager<Dram<CortexM7, Wakers<2>, 2>, CriticalSectionLock, Traced<Fixed<16, 2>>>;

pub type Buffer<T> = hetmem::Buffer<T, &'static Ram>;
pub type Queue = hetmem::Queue<&'static Ram>;

pub static MEMORY: Ram = {
    // SAFETY: the board has RAM here, and `memory.x` gives none of it to the linker.
    let psram = unsafe { Region::at("PSRAM", 0x6000_0000, 8192) };
    // SAFETY: likewise. It has room for just two descriptors, so allocations often find it full.
    let dtcm = unsafe { Region::at("DTCM", 0x2000_0000, 32) };
    let regions = [psram, dtcm.uncached().by_name_only()];
    // SAFETY: this is privileged code on a Cortex-M7, which never caches its DTCM.
    Manager::new(unsafe { Dram::new(regions, CortexM7, Wakers::new(Spin)) }, Config::new())
};

/// Every pixel is written before it is read, so none needs zeroing.
pub const PIXELS: Options = Options::plain().unspecified();
pub const DESCRIPTORS: Options = Options::plain().in_heap("DTCM");
