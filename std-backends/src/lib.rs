//! The CPU, simulator and GPU backends of hetmem.

pub mod sim;
