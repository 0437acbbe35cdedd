//! The one trait that a device implements, and the plain data that describes it.
//!
//! A backend is thin. It obtains and releases regions, copies, fills, makes a range visible to
//! the other side, and records, polls and awaits fences. When to do any of that is decided by the
//! core, which never calls a backend while it holds its lock.
#![allow(unsafe_code)]

mod describe;
mod fault;
mod foreign;
mod hint;
mod place;
mod rect;

use core::any::Any;
use core::num::NonZeroU64;
use core::ptr::NonNull;
use core::sync::atomic::{Ordering, fence};
use core::task::Waker;

pub use describe::{Budget, Device, Flags, Heap, Intent, Lacks};
pub use fault::{Fault, FaultKind};
pub use foreign::{Foreign, Peer};
pub use hint::{Advice, Advise, Destination};
pub use place::Place;
pub use rect::{Pitch, Rect};

/// Names one in-order queue of a backend. Indices are small and dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub u16);

impl QueueId {
    /// The core's own queue for downloads, so that they never wait behind later work.
    pub const DOWNLOADS: Self = Self(0);
    /// The core's own queue for uploads, fills and copies that name no queue.
    pub const TRANSFERS: Self = Self(1);
    /// How many queues the core keeps for itself. They are open from the start.
    pub const BUILT_IN: usize = 2;

    /// The position of this queue in a table.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A point in the work of one queue: everything submitted to `queue` before `value` was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mark {
    /// The queue on whose timeline the point lies.
    pub queue: QueueId,
    /// What [`Backend::record`] returned. Zero is always complete.
    pub value: u64,
}

/// A device, as the core sees it.
///
/// The defaults describe a device that has no copy engine, shares coherent memory and finishes
/// its work before the call that submits it returns.
///
/// # Safety
///
/// The core builds slices from what a backend reports, so an implementation promises that:
///
/// - [`lacks`](Self::lacks), [`device`](Self::device) and [`heaps`](Self::heaps) always give the
///   same, true answer.
/// - A region overlaps no other live region, and stays valid until it is released. If it has a
///   host pointer, its bytes are initialised, and nothing but the core's users touches them.
/// - Each queue runs its work in order, and no mark is reported complete before the work that
///   precedes it has finished and its writes are visible.
/// - A call that returns an error has left no work running and changed no byte, unless the error is
///   [`FaultKind::Lost`]. A copy into a staging heap that serves no intent may have changed its
///   target, which the core takes for stale until a copy succeeds.
pub unsafe trait Backend: Any {
    /// What every device of this type lacks.
    fn lacks() -> Lacks
    where
        Self: Sized,
    {
        Lacks::empty()
    }

    /// The device's name, capacity and abilities. Makes no driver call.
    fn device(&self) -> Device<'_>;

    /// The kinds of memory on offer, most preferred first; at most 16. Makes no driver call.
    fn heaps(&self) -> &[Heap];

    /// Obtains a region of `size` bytes from `heaps()[heap]`, and returns its first byte.
    ///
    /// `size` is never zero, nor above the heap's largest region. The region is aligned to the
    /// heap's alignment unless the heap is [fixed](Heap::fixed). It has a host pointer unless the
    /// heap is [mirrored](crate::Sharing::Mirrored). An exclusive region starts out with the host.
    ///
    /// # Safety
    ///
    /// A fixed heap is asked for its one region only while that is not already held.
    unsafe fn allocate(&self, heap: u8, size: u64) -> Result<Place, Fault>;

    /// Gives a region back. An exclusive region may be with either side.
    ///
    /// # Safety
    ///
    /// `region` and `size` are those of a live region that no slice or unfinished work touches.
    /// Its host pointer is the latest that the backend gave.
    unsafe fn release(&self, region: Place, size: u64);

    /// Makes foreign memory, which is not empty, a region of the heap whose sharing it has. That
    /// heap need serve no intent. The place has the same host pointer, if the heap is not mirrored.
    /// Where this is unsupported, the core copies host memory through a pinned buffer instead.
    ///
    /// Work may still be running on the memory, so its bytes are left alone. The exception is a host
    /// pointer with no handle, where some exclusive heap serves no intent: that memory may be mapped.
    ///
    /// # Safety
    ///
    /// `foreign` is true of this device, and stays so until it is released. In the exception above,
    /// all work on it is complete.
    unsafe fn import(&self, foreign: &Foreign) -> Result<Place, Fault> {
        let _ = foreign;
        Err(Fault::unsupported("importing this memory"))
    }

    /// Undoes an import. Once this returns, the driver never touches the memory again.
    ///
    /// # Safety
    ///
    /// As for [`release`](Self::release).
    unsafe fn release_import(&self, region: Place, size: u64) {
        let _ = (region, size);
    }

    /// How many bytes the driver says are free, where it says. Only ever reported, never obeyed.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// Submits a copy of `len` bytes, which is never zero. The places may be of any two heaps, at
    /// any offset, except that they are never both of a staging heap that serves no intent.
    ///
    /// # Safety
    ///
    /// Both ranges lie in live regions and do not overlap. Until the copy is complete nothing
    /// else writes `from` or touches `to`.
    unsafe fn copy(&self, queue: QueueId, to: Place, from: Place, len: u64) -> Result<(), Fault> {
        let _ = (queue, to, from, len);
        Err(Fault::unsupported("copy"))
    }

    /// Submits a copy of a rectangle between places like those of [`copy`](Self::copy), which may
    /// be in one region. The bytes between its rows are left alone. The default copies row by row.
    ///
    /// Unlike other calls, one that fails may have submitted some of its rows: the core fences them.
    ///
    /// # Safety
    ///
    /// As for `copy`, where each range is the rectangle's whole [extent](Rect::extent).
    unsafe fn copy_rect(
        &self,
        queue: QueueId,
        to: Place,
        from: Place,
        rect: &Rect,
    ) -> Result<(), Fault> {
        rect.row_offsets().try_for_each(|(target, source)| {
            // SAFETY: each row lies within the extents.
            unsafe { self.copy(queue, to.at(target), from.at(source), rect.width) }
        })
    }

    /// Copies `from`, which is not empty, to a mirrored heap, and blocks until it has arrived.
    /// Called only if [`Device::copies_slices`]. Even after a failure the device does not keep `from`.
    ///
    /// # Safety
    ///
    /// The range lies in a live region, and nothing else touches it during the call.
    unsafe fn upload(&self, to: Place, from: &[u8]) -> Result<(), Fault> {
        let _ = (to, from);
        Err(Fault::unsupported("copying from a slice"))
    }

    /// The reverse of [`upload`](Self::upload). One that fails may have changed `to`.
    ///
    /// # Safety
    ///
    /// The range lies in a live region, and nothing writes it during the call.
    unsafe fn download(&self, to: &mut [u8], from: Place) -> Result<(), Fault> {
        let _ = (to, from);
        Err(Fault::unsupported("copying to a slice"))
    }

    /// Whether [`copy_from_peer`](Self::copy_from_peer) can copy from `peer`.
    fn reaches(&self, peer: &dyn Backend) -> bool {
        let _ = peer;
        false
    }

    /// Submits a copy from a device that this one [reaches](Self::reaches). It follows the work on
    /// both queues, and later work on both follows it.
    ///
    /// # Safety
    ///
    /// As for [`copy`](Self::copy).
    unsafe fn copy_from_peer(
        &self,
        queue: QueueId,
        to: Place,
        from: Peer<'_>,
        len: u64,
    ) -> Result<(), Fault> {
        let _ = (queue, to, from, len);
        Err(Fault::unsupported("copying between devices"))
    }

    /// Submits a fill of `len` bytes, which is never zero. The pattern's length is a power of
    /// two, at most [`Device::fill_pattern`], that divides `len`, the offset and the address.
    ///
    /// # Safety
    ///
    /// The range lies in a live region, and nothing else touches it until the fill is complete.
    unsafe fn fill(
        &self,
        queue: QueueId,
        to: Place,
        len: u64,
        pattern: &[u8],
    ) -> Result<(), Fault> {
        let _ = (queue, to, len, pattern);
        Err(Fault::unsupported("fill"))
    }

    /// Orders the host's accesses to coherent memory against the device's. Called before a device
    /// is handed such memory, and after a wait.
    fn barrier(&self) {
        fence(Ordering::SeqCst);
    }

    /// Says that a guard has been opened on `queue`. A device whose work the backend does not see
    /// counts these, so that dropping a guard is not taken for completion. It returns the value that
    /// ends this guard's work, which then closes the guard in place of a [recorded](Self::record) one.
    fn guard_opened(&self, queue: QueueId) -> Option<NonZeroU64> {
        let _ = queue;
        None
    }

    /// Writes dirty cache lines back to memory, and returns when the device can see them.
    ///
    /// # Safety
    ///
    /// The range is whole lines of a live, maintained region, and the host is not writing it.
    unsafe fn clean(&self, at: Place, len: u64) -> Result<(), Fault> {
        let _ = (at, len);
        Err(Fault::unsupported("clean"))
    }

    /// Drops cache lines, so that the host next reads memory. Lines left dirty by a block's
    /// previous owner may be written back or lost.
    ///
    /// # Safety
    ///
    /// The range is whole lines of a live, maintained region, and no slice covers it.
    unsafe fn invalidate(&self, at: Place, len: u64) -> Result<(), Fault> {
        let _ = (at, len);
        Err(Fault::unsupported("invalidate"))
    }

    /// Submits the handover of a whole exclusive region to the device.
    ///
    /// # Safety
    ///
    /// The region is live and with the host, and no slice covers any of it.
    unsafe fn hand_over(&self, queue: QueueId, region: Place, size: u64) -> Result<(), Fault> {
        let _ = (queue, region, size);
        Err(Fault::unsupported("hand over"))
    }

    /// Takes a whole exclusive region back, and returns its host pointer, which may have changed.
    ///
    /// # Safety
    ///
    /// The region is live and with the device, and all work on it is complete.
    unsafe fn take_back(&self, region: Place, size: u64) -> Result<NonNull<u8>, Fault> {
        let _ = (region, size);
        Err(Fault::unsupported("take back"))
    }

    /// Submits a request to move the pages of a range, which is not empty, and leave its contents
    /// alone. Foreign memory is named by its address only, with a handle of zero.
    ///
    /// # Safety
    ///
    /// The range is in a heap that [migrates](Heap::migrates), or is foreign memory like it. It stays
    /// allocated until the request is complete, and an exclusive region is with the device.
    unsafe fn migrate(
        &self,
        queue: QueueId,
        at: Place,
        len: u64,
        to: Destination,
    ) -> Result<(), Fault> {
        let _ = (queue, at, len, to);
        Err(Fault::unsupported("prefetching"))
    }

    /// Changes the driver's advice on a range, named as for [`migrate`](Self::migrate). Never waits.
    ///
    /// # Safety
    ///
    /// The range is allocated, and is in a heap that migrates or is foreign memory like it.
    unsafe fn advise(&self, at: Place, len: u64, change: Advise) -> Result<(), Fault> {
        let _ = (at, len, change);
        Err(Fault::unsupported("advice"))
    }

    /// Opens a queue, around the user's own `native` queue if there is one.
    ///
    /// The index may be that of an earlier queue, which this one replaces. The timeline carries
    /// on: its old marks stay complete, and new values are larger.
    ///
    /// # Safety
    ///
    /// Every mark of an earlier queue of this index is complete, no guard is open on it, and the
    /// core is not recording on it. A backend that lacks [native queues](Lacks::NATIVE_QUEUES) asks
    /// for none of this.
    unsafe fn open_queue(&self, queue: QueueId, native: Option<&dyn Any>) -> Result<(), Fault> {
        let _ = queue;
        match native {
            None => Ok(()),
            Some(_) => Err(Fault::unsupported("adopting a queue")),
        }
    }

    /// Marks the work submitted to `queue` so far, and makes sure that it will run. Never waits.
    /// Values on one queue never decrease.
    fn record(&self, queue: QueueId) -> Result<u64, Fault> {
        let _ = queue;
        Ok(0)
    }

    /// Does the same more cheaply, if it can, for the work that was submitted through this trait.
    /// The mark may leave out what the program has put on `queue` since the last of that.
    fn record_own_work(&self, queue: QueueId) -> Option<NonZeroU64> {
        let _ = queue;
        None
    }

    /// The largest value on `queue` that is known to be complete. Never waits.
    fn completed(&self, queue: QueueId) -> Result<u64, Fault> {
        let _ = queue;
        Ok(0)
    }

    /// Blocks until `mark` is complete, without holding up other threads' calls.
    fn wait(&self, mark: Mark) -> Result<(), Fault> {
        let _ = mark;
        Ok(())
    }

    /// Has `waker` woken once `mark` is complete or the device is lost, and at once if that is so
    /// already. Never waits. Waking too early is harmless, so the default does it straight away.
    ///
    /// A task asks again each time that it is polled, and may be cancelled without a word.
    fn wake_after(&self, mark: Mark, waker: &Waker) -> Result<(), Fault> {
        let _ = mark;
        waker.wake_by_ref();
        Ok(())
    }

    /// Makes later work on `queue` start after `mark`, without blocking. Where this is
    /// unsupported the core waits on the host instead.
    fn order(&self, queue: QueueId, after: Mark) -> Result<(), Fault> {
        let _ = (queue, after);
        Err(Fault::unsupported("ordering queues"))
    }

    /// Lets another thread run, because it is submitting work that this one needs.
    fn pause(&self) {
        #[cfg(feature = "std")]
        std::thread::yield_now();
        #[cfg(not(feature = "std"))]
        core::hint::spin_loop();
    }
}
