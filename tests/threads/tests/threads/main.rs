//! Threads and interrupts that share one memory.

mod interleaving;
mod locks;
#[cfg(feature = "schedules")]
mod schedules;
