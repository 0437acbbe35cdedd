//! hetmem beside a driver's own calls, in one run.

use std::time::Duration;

use crate::{Kernels, Status};

/// One job, done by hetmem and by a peer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The job.
    pub name: String,
    /// What hetmem is compared with.
    pub peer: &'static str,
    /// The least [`ratio`](Self::ratio) that hetmem aims for, if it has an aim.
    pub target: Option<f64>,
    /// Whether the job ran and gave the right bytes. A missed target is no failure.
    pub status: Status,
    /// hetmem's median time, or zero unless the job passed.
    pub time: Duration,
    /// The peer's median time, or zero unless the job passed.
    pub peer_time: Duration,
}

impl Comparison {
    /// How many times as fast as the peer hetmem was, or zero unless the job passed.
    ///
    /// **Cost:** never blocks; constant time.
    pub fn ratio(&self) -> f64 {
        self.peer_time.as_secs_f64() / self.time.max(Duration::from_nanos(1)).as_secs_f64()
    }
}

/// Compares hetmem with the driver's own calls, and reports each result as soon as it is known.
/// Only CUDA has such peers, so on any other backend it reports nothing.
///
/// **Cost:** may block for some seconds, while it moves buffers of up to 64 MiB.
#[cfg_attr(not(feature = "cuda"), allow(unused_variables, unused_mut))]
pub fn compare(kernels: &Kernels, mut report: impl FnMut(Comparison)) {
    #[cfg(feature = "cuda")]
    super::cuda::compare(kernels, &mut report);
}
