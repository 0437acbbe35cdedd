//! Pooled, coherent buffers for memory that a CPU shares with a device.
#![no_std]

#[cfg(feature = "std")]
pub use hetmem_backends::*;
pub use hetmem_core::*;
