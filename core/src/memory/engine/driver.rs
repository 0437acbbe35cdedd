//! Every unsafe call on the backend, each with the reason why the books allow it.
#![allow(unsafe_code)]

use core::any::Any;
use core::ptr::NonNull;

use super::Manager;
use crate::backend::{Backend, Fault, FaultKind, Place, QueueId};
use crate::memory::books::{Job, Need, Task};
use crate::{Lock, Result, Storage};

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    /// Carries out a job that the books have just claimed, and returns any new host pointer.
    ///
    /// Each argument below rests on what the books did first: the places lie in the buffer's live
    /// blocks, all earlier work that conflicts has finished or precedes this on `queue`, and
    /// queued work has been entered as a use, which later accesses and frees respect.
    pub(super) fn perform(&self, queue: QueueId, job: &Job<'_>) -> Result<Option<NonNull<u8>>> {
        let (backend, len) = (&self.backend, job.len);
        if matches!(job.task, Task::Copy { .. } | Task::Fill { .. }) {
            backend.barrier();
        }
        let done = match job.task {
            // SAFETY: `to` is stale or uniquely borrowed, so no slice or guard covers it. `from`
            // is current and borrowed. They are different copies, or disjoint windows.
            Task::Copy { to, from } => unsafe { backend.copy(queue, to, from, len) },
            // SAFETY: as for the target of a copy.
            Task::Fill { to, pattern } => unsafe { backend.fill(queue, to, len, pattern) },
            // SAFETY: the range is whole lines, since blocks are padded to them. It is in the
            // scope of the access's borrow, so the host is at most reading it.
            Task::Clean(at) => unsafe { backend.clean(at, len) },
            // SAFETY: whole lines as above, and stale on the host, so no slice covers them.
            Task::Invalidate(at) => unsafe { backend.invalidate(at, len) },
            // SAFETY: the host holds the region, and the books count no lease on it.
            Task::HandOver(region) => unsafe { backend.hand_over(queue, region, len) },
            Task::TakeBack(region) => {
                // SAFETY: the device holds the region, and every use of it is complete.
                let host = unsafe { backend.take_back(region, len) };
                return self.checked(host).map(Some);
            }
            Task::ZeroHost(at) => match at.host {
                Some(host) => {
                    // SAFETY: the bytes are not yet current on the host, so no slice covers them,
                    // and the claim keeps anyone else from zeroing them too.
                    unsafe { host.write_bytes(0, len as usize) };
                    Ok(())
                }
                None => Err(Fault::new(FaultKind::Failed, "zeroing")
                    .because("the region has no host pointer", 0)),
            },
        };
        self.checked(done).map(|()| None)
    }

    /// Obtains a region, with leave from the books to grow this heap.
    pub(super) fn obtain(&self, need: &Need<'_>, size: u64) -> Result<Place> {
        // SAFETY: one thread grows a heap at a time, and a fixed heap only while it has no region.
        self.checked(self.claimed_call(|| unsafe { self.backend.allocate(need.heap_index, size) }))
    }

    /// Gives back a region that the books did not enter.
    pub(super) fn release_unentered(&self, region: Place, size: u64) {
        // SAFETY: the region was just obtained, and nothing has been told of it.
        unsafe { self.backend.release(region, size) };
    }

    /// Gives back the abandoned regions, or if `pooled_too`, all idle ones. Returns their bytes.
    pub(super) fn release_idle(&self, pooled_too: bool) -> u64 {
        let mut bytes = 0;
        while let Some(spent) = self
            .books
            .with(|books| books.regions.remove_idle(pooled_too))
        {
            // SAFETY: a block leaves its region only when it has no owner and no work in flight.
            self.claimed_call(|| unsafe { self.backend.release(spent.place, spent.size) });
            self.books.with(|books| books.regions.released(spent));
            bytes += spent.size;
        }
        bytes
    }

    /// Gives back every region, once all queues have finished.
    pub(super) fn release_everything(&mut self) {
        while let Some((region, size)) = self.books.with(|books| books.regions.dismantle()) {
            // SAFETY: buffers and their slices borrow the manager, which is borrowed uniquely.
            unsafe { self.backend.release(region, size) };
        }
    }

    /// Opens a queue at an index that the books have just handed out.
    pub(super) fn open_taken(&self, queue: QueueId, native: Option<&dyn Any>) -> Result<()> {
        // SAFETY: the books reuse an index only when its marks are complete and nothing is open.
        self.checked(unsafe { self.backend.open_queue(queue, native) })
    }
}
