//! The bare-metal backends of hetmem. Programs use them as `hetmem::embedded`.
#![no_std]

pub mod cache;
mod dram;
mod spi_ram;
mod sync;
mod wait;
mod wakers;

pub use dram::{Dram, Region};
pub use spi_ram::{Chip, SpiRam, Supply};
pub use wait::{Spin, Timeout, Wait};
pub use wakers::Wakers;
