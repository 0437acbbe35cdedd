//! Every unsafe call on the backend, each with the reason why the books allow it.
#![allow(unsafe_code)]

use core::any::Any;
use core::ptr::NonNull;

use super::Manager;
use crate::backend::{AdviceChange, Backend, Lacks, Place, QueueId};
use crate::coherence::Step;
use crate::memory::books::{Need, Progress, Spent};
use crate::memory::lease::NO_HOST_POINTER;
use crate::memory::{Access, Owner, Work};
use crate::{Lock, Result, Sharing, Storage};

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    /// Carries out the step or the work that the books have just claimed, and returns any new host pointer.
    ///
    /// Each argument below rests on what the books did first: the places lie in the buffer's live
    /// blocks, all earlier work that conflicts has finished or precedes this on `queue`, and
    /// queued work has been entered as a use, which later accesses and frees respect.
    pub(super) fn perform(
        &self,
        access: &Access<'_>,
        step: Option<Step>,
        progress: &Progress,
    ) -> Result<Option<NonNull<u8>>> {
        let (backend, queue) = (&self.backend, access.queue);
        let (host, device, len) = (progress.host, progress.grant.place, progress.len);
        backend.barrier();
        let done = match (step, access.work) {
            // SAFETY: the range is whole lines, since blocks are padded to them. It is in the
            // scope of the access's borrow, so the host is at most reading it.
            (Some(Step::Clean), _) => unsafe { backend.clean(host, len) },
            // SAFETY: whole lines as above, and stale on the host, so no slice covers them.
            (Some(Step::Invalidate), _) => unsafe { backend.invalidate(host, len) },
            (Some(Step::ZeroHost), _) => host.host.ok_or(NO_HOST_POINTER).map(|start| {
                // SAFETY: the bytes are not yet current on the host, so no slice covers them, and the
                // claim keeps anyone else from zeroing them too.
                unsafe { start.write_bytes(0, len as usize) }
            }),
            _ if !Self::has(Lacks::COPY_ENGINE) => Ok(()),
            // SAFETY: the target is stale, so no slice or guard covers it. The source is the other
            // copy, which is current and borrowed.
            (Some(Step::Upload), _) => unsafe { backend.copy(queue, device, host, len) },
            // SAFETY: as for an upload.
            (Some(Step::Download), _) => unsafe { backend.copy(queue, host, device, len) },
            // SAFETY: as for the target of an upload.
            (Some(Step::ZeroDevice), _) => unsafe { backend.fill(queue, device, len, &[0]) },
            // SAFETY: the host holds the region, and the books count no lease on it.
            (Some(Step::HandOver), _) => unsafe { backend.hand_over(queue, device, len) },
            (Some(Step::TakeBack), _) => {
                // SAFETY: the device holds the region, and every use of it is complete.
                let host = unsafe { backend.take_back(device, len) };
                return self.checked(host).map(Some);
            }
            // SAFETY: the target is borrowed uniquely, and the pattern suits it.
            (None, Work::Fill(pattern)) => unsafe { backend.fill(queue, device, len, pattern) },
            // SAFETY: the target is borrowed uniquely. The source is disjoint, and open on the queue.
            (None, Work::Copy { from, runs: None, .. }) => unsafe {
                backend.copy(queue, device, from, len)
            },
            (None, Work::Copy { from, runs: Some(runs), .. }) => {
                runs.each(&|at, rect| {
                    let (to, from) = (device.at(at.to as u64), from.at(at.from as u64));
                    // SAFETY: as for a copy. The two windows are the runs' extents, which hold each rectangle.
                    unsafe { backend.copy_rect(queue, to, from, rect) }
                })
            }
            // SAFETY: the target is borrowed uniquely and claimed, and earlier work on it is over.
            (None, Work::Upload(bytes)) => unsafe { backend.copy_from_slice(device, bytes) },
            // SAFETY: as for a copy; the source is open on the peer's queue.
            (None, Work::CopyFromPeer(from)) => unsafe {
                backend.copy_from_peer(queue, device, from, len)
            },
            // SAFETY: only a heap that migrates is asked, after any handover to the device.
            (None, Work::Migrate(to)) => unsafe { backend.migrate(queue, device, len, to) },
            (None, _) => Ok(()),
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

    /// Gives back the abandoned regions, or if `pooled_too`, all idle ones. Returns the bytes that
    /// went back to the driver.
    pub(super) fn release_idle(&self, pooled_too: bool) -> u64 {
        let mut bytes = 0;
        while let Some(spent) =
            self.books.with(|books| books.regions.remove_idle(pooled_too, &mut books.journal))
        {
            bytes += if spent.import.is_none() { spent.size } else { 0 };
            self.release(spent);
        }
        bytes
    }

    /// Gives back every region, once all queues have finished.
    pub(super) fn release_everything(&mut self) {
        while let Some(spent) = self.books.with(|books| books.regions.dismantle()) {
            self.release(spent);
        }
    }

    /// Gives back a region, and returns its owner if it is foreign.
    pub(super) fn release(&self, spent: Spent) -> Option<Owner> {
        let Spent { place, size, import, receipt } = spent;
        self.claimed_call(|| match &import {
            // SAFETY: a region is spent only when no buffer in it has an owner or work in flight,
            // or when the manager, which they all borrow, is dropped after its queues have finished.
            None => unsafe { self.backend.release(place, size) },
            // SAFETY: as above, and its owner has kept it valid.
            Some(import) if import.registered => unsafe { self.release_import(place, size) },
            Some(_) => {}
        });
        self.books.with(|books| books.regions.released(receipt));
        import.map(|import| core::mem::ManuallyDrop::into_inner(import.owner))
    }

    /// # Safety
    ///
    /// As for [`Backend::release_import`].
    unsafe fn release_import(&self, place: Place, size: u64) {
        let heap = self.backend.heaps().get(usize::from(place.heap));
        // The owner may look at memory that was dropped and not handed back, so no line stays stale.
        if heap.is_some_and(|heap| heap.sharing == Sharing::Maintained) {
            // SAFETY: maintained memory is imported in whole lines, and no slice of it is left.
            let cleaned = unsafe { self.backend.clean(place, size) };
            // SAFETY: as above.
            let dropped = cleaned.and_then(|()| unsafe { self.backend.invalidate(place, size) });
            _ = self.checked(dropped);
        }
        // SAFETY: the caller's promise.
        unsafe { self.backend.release_import(place, size) };
    }

    /// Withdraws the advice on a buffer that its last owner is freeing. Advice is only a hint, so
    /// failing to is no error.
    pub(super) fn clear_advice(&self, at: Place, len: u64) {
        // SAFETY: the buffer is still live, and took advice, so its heap migrates.
        _ = self.checked(unsafe { self.backend.advise(at, len, AdviceChange::Clear) });
    }

    /// Opens a queue at an index that the books have just handed out.
    pub(super) fn open_taken(&self, queue: QueueId, native: Option<&dyn Any>) -> Result<()> {
        // SAFETY: the books reuse an index only when its marks are complete and nothing is open.
        self.checked(unsafe { self.backend.open_queue(queue, native) })
    }
}
