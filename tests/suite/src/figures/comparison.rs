//! hetmem beside a driver's own calls, in one run.

use std::time::Duration;

use hetmem::Error;

use crate::Kernels;

/// One job, done by hetmem and by a peer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The job.
    pub name: String,
    /// What hetmem is compared with.
    pub peer: &'static str,
    /// The least [`Times::ratio`] that hetmem aims for, if it has an aim.
    pub target: Option<f64>,
    /// How long each took, or why that is not known.
    pub times: Result<Times, Unmeasured>,
}

/// The median times that one job took.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Times {
    /// hetmem's.
    pub ours: Duration,
    /// The peer's.
    pub peer: Duration,
}

impl Times {
    /// How many times as fast as the peer hetmem was.
    pub fn ratio(&self) -> f64 {
        self.peer.as_secs_f64() / self.ours.max(Duration::from_nanos(1)).as_secs_f64()
    }
}

/// Why a comparison has no times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unmeasured {
    /// It does not apply to this device or driver, for this reason.
    Skipped(String),
    /// A call failed, or bytes came back wrong.
    Failed(String),
}

impl From<Error> for Unmeasured {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// Compares hetmem with the driver's own calls, and reports each result as soon as it is known.
/// Only CUDA has such peers.
#[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
pub fn compare(kernels: &Kernels, report: &mut dyn FnMut(Comparison)) {
    #[cfg(feature = "cuda")]
    super::cuda::compare(kernels, report);
}
