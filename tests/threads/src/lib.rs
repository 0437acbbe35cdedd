//! Runs hetmem under shuttle, a checker that chooses which thread takes each step.
#![cfg(feature = "schedules")]

mod explore;
mod scheduled;

pub use explore::{below, coin, explore, one_of, switch, together};
pub use scheduled::{Scheduled, Turnstile};
