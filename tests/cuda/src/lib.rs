//! Runs tests on the stand-in for the CUDA driver, never on a real one.
//!
//! A process loads one driver, so [`on`] runs the current test again in a child process for each
//! profile. In the child, [`driver`] inspects and steers the stand-in. `CUDA_STAND_IN_SEED`
//! changes when work runs.

mod child;
mod control;
mod install;

pub use child::{dies_on, on, on_seeds};
pub use control::{Driver, driver, library};
pub use cuda_stand_in::Profile;
pub use install::command;

/// Whether the stand-in exists on this platform. Elsewhere [`on`] prints that it skipped.
pub const SUPPORTED: bool = cfg!(all(target_os = "linux", target_pointer_width = "64"));
