//! Static plans: offsets for blocks whose lifetimes are known ahead, in the smallest arena.
//!
//! The `Planner` makes one, and needs the `std` feature. An [`Arena`] runs from its [`Table`], and
//! needs no heap.

mod arena;
#[cfg(feature = "std")]
mod planner;
mod table;

pub use arena::Arena;
#[cfg(all(feature = "std", fuzzing))]
pub use planner::model::check as check_planner;
#[cfg(feature = "std")]
pub use planner::{Block, Plan, PlanError, Planner, Progress};
pub use table::{Entry, Table};

pub use crate::error::Misfit;
