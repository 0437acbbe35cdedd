//! The `hetmem` command's trace readers, for its tests, models and benchmarks. The published crate
//! has no library, so that the readers can change without breaking anyone.

#[path = "../src/trace/mod.rs"]
pub mod trace;
