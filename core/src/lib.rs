//! The `no_std`, heap-free core of hetmem.
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod align;
pub mod backend;
mod coherence;
pub mod pool;

pub use align::Align;
pub use backend::{Flags, Intent};
pub use coherence::Sharing;
pub use pool::{Block, Pool, Slot};
