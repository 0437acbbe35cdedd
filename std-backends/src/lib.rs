//! The CPU, simulator and GPU backends of hetmem.

pub mod cpu;
#[cfg(feature = "opencl")]
pub mod opencl;
mod select;
pub mod sim;
#[cfg(any(feature = "opencl", test))]
mod timeline;

pub use select::{Selector, UnknownBackend, open};
