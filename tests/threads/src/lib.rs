//! Runs hetmem under shuttle, a checker that chooses which thread takes each step.
//!
//! The core is generic over its lock and backend, so [`Turnstile`] and [`Scheduled`] are all that it
//! needs. The backends' own fences and wakers are compiled here a second time, over the checker's
//! primitives, and [`fences`] has their scenarios.
#![cfg(feature = "schedules")]

mod explore;
pub mod fences;
mod scheduled;
mod sync;

#[allow(dead_code, unexpected_cfgs)]
#[path = "../../../std-backends/src"]
mod backends {
    pub mod gpu {
        pub(crate) use crate::sync;
        pub mod tasks;
        pub mod timeline;
    }
    pub mod metal_rules {
        pub mod queues;
    }
}

#[allow(dead_code)]
#[path = "../../../targets/embedded/src"]
mod embedded {
    pub mod dram;
    pub mod spi_ram {
        pub mod turns;
    }
    pub mod wakers;
}

// What those sources expect at the root of their crates.
use backends::gpu;
use hetmem::embedded::{Spin, Wait, cache};

pub use explore::{below, block_on, coin, explore, linger, one_of, switch, together};
pub use scheduled::{Scheduled, Turnstile};
