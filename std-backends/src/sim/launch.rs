//! Kernels on guarded ranges, which need no `unsafe`.
#![allow(unsafe_code)]

use std::sync::Arc;

use hetmem_core::backend::{Place, QueueId};
use hetmem_core::{DeviceGuard, Error, Handle, Pod, Result};

use super::{Access, KernelArgs, Sim};

mod sealed {
    use super::*;

    pub trait Sealed {
        /// The guard's queue and range, if it is a guard on `sim`.
        fn on(&self, sim: &Sim) -> Option<(QueueId, (Place, u64, Access))>;
    }
}

/// An argument of [`Sim::launch`]: any device guard.
pub trait Argument: sealed::Sealed {}

impl<T: Pod, H: Handle, const WRITES: bool> Argument for DeviceGuard<'_, T, H, WRITES> {}

impl<T: Pod, H: Handle, const WRITES: bool> sealed::Sealed for DeviceGuard<'_, T, H, WRITES> {
    fn on(&self, sim: &Sim) -> Option<(QueueId, (Place, u64, Access))> {
        self.memory().backend_as::<Sim>().filter(|own| Arc::ptr_eq(&own.0, &sim.0))?;
        let access = if WRITES { Access::Write } else { Access::Read };
        Some((self.queue_id(), (self.place(), self.byte_len(), access)))
    }
}

impl Sim {
    /// Submits `kernel` to the queue that all of `args` are open on. It runs later, on the
    /// device's bytes.
    pub fn launch(
        &self,
        args: &[&dyn Argument],
        kernel: impl FnOnce(&mut KernelArgs<'_>) + Send + 'static,
    ) -> Result<()> {
        let described: Option<(Vec<_>, Vec<_>)> = args.iter().map(|guard| guard.on(self)).collect();
        let (queues, ranges) = described.ok_or(Error::OtherMemory)?;
        let queue = queues.first().filter(|&first| queues.iter().all(|queue| queue == first));
        let queue = *queue
            .ok_or(Error::Invalid("a kernel has at least one guard, and all on one queue"))?;
        // SAFETY: each range is open on this queue, so the fence that closes it follows the kernel,
        // and until then the host leaves it alone. Only a writing guard's range is written.
        Ok(unsafe { self.launch_raw(queue, &ranges, kernel) }?)
    }
}
