//! The CPU, simulator and GPU backends of hetmem.

pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(all(feature = "metal", target_vendor = "apple"))]
pub mod metal;
mod metal_rules;
#[cfg(feature = "opencl")]
pub mod opencl;
mod record;
#[cfg(any(feature = "cuda", feature = "opencl", test))]
mod rects;
mod select;
pub mod sim;
#[cfg(any(
    feature = "cuda",
    feature = "opencl",
    all(feature = "metal", target_vendor = "apple"),
    test
))]
mod sync;
#[cfg(any(
    feature = "cuda",
    feature = "opencl",
    all(feature = "metal", target_vendor = "apple"),
    test
))]
mod tasks;
#[cfg(any(feature = "cuda", feature = "opencl", test))]
mod timeline;

pub use select::{Selector, UnknownBackend, open};
