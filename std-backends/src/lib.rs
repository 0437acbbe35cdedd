//! The CPU, simulator and GPU backends of hetmem.
