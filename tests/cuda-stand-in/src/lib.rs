//! A strict stand-in for the CUDA driver library, loaded as `libcuda.so` by `cuda-tests`.
//!
//! It models the documented rules of the driver API, and nothing of a GPU's speed.
//!
//! - **Work finishes late.** It runs when a synchronisation needs it, and now and then during
//!   other calls, in an order drawn from `CUDA_STAND_IN_SEED`.
//! - **Errors** are the driver's codes. Where the documents allow the driver to be lenient or
//!   strict, it is strict: every call on a stream or an event needs a current context.
//! - **Violations** are bugs that the driver would let pass, such as freeing pinned memory under
//!   a copy. They are printed, and a process that leaves one untaken exits with a failure.
//! - **Faults** end the process with a message: the host touched device memory, freed memory, or
//!   managed memory that the device may be using.
//!
//! Work counts as in flight until the host has *seen* it finish, through a synchronisation or a
//! successful query, so that those findings do not depend on the seed.
//!
//! The driver exists on 64-bit Linux only.

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod driver;
mod profile;

pub use profile::Profile;

/// The environment variable that names the profile.
pub const PROFILE_VARIABLE: &str = "CUDA_STAND_IN";
/// The environment variable that seeds the order and lateness of work.
pub const SEED_VARIABLE: &str = "CUDA_STAND_IN_SEED";
