//! Pooled, coherent buffers for memory that a CPU shares with a device.
#![no_std]

pub use hetmem_core::*;
