//! What fences and wakers are built on. The tests in `tests/threads` put a checker's in their place.

pub use core::sync::atomic::{AtomicBool, AtomicU32};

pub use critical_section::with as in_section;
