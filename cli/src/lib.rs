//! The parts of the `hetmem` command that other programs can use.

pub mod trace;
