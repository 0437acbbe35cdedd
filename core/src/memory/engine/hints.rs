//! What prefetching needs from a memory, beyond ordinary accesses.
#![allow(unsafe_code)]

use super::{Manager, Queues};
use crate::backend::{AdviceChange, Backend, Destination, Mark, Place, QueueId};
use crate::memory::Window;
use crate::{Lock, PrefetchStats, Result, Side, Storage};

pub trait Hints {
    /// The queue for prefetches to `side` that name none.
    fn side_queue(&self, side: Side) -> Result<QueueId>;
    /// Counts a prefetch that ends at `mark`. An access to `subject` on its side will be a hit.
    fn prefetch_started(&self, mark: Mark, len: u64, subject: Option<(&Window, Side)>);
    /// Changes the advice on a window of a heap that migrates.
    fn advise(&self, window: &Window, change: AdviceChange) -> Result<()>;
    /// # Safety
    ///
    /// The range is memory that the driver migrates, and stays so until `queue` has finished.
    unsafe fn migrate_foreign(
        &self,
        queue: QueueId,
        at: Place,
        len: u64,
        to: Destination,
    ) -> Result<()>;
    /// # Safety
    ///
    /// The range is memory that the driver migrates.
    unsafe fn advise_foreign(&self, at: Place, len: u64, change: AdviceChange) -> Result<()>;
    fn prefetch_stats(&self) -> PrefetchStats;
    fn count_access(&self, hit: bool);
}

impl<B: Backend, L: Lock, S: Storage> Hints for Manager<B, L, S> {
    fn side_queue(&self, side: Side) -> Result<QueueId> {
        if let Some(queue) = self.books.with(|books| books.prefetches.side_queues[side as usize]) {
            return Ok(queue);
        }
        let opened = self.open_queue(None)?;
        let queue = self
            .books
            .with(|books| *books.prefetches.side_queues[side as usize].get_or_insert(opened));
        if queue != opened {
            self.disown_queue(opened);
        }
        Ok(queue)
    }

    fn prefetch_started(&self, mark: Mark, len: u64, subject: Option<(&Window, Side)>) {
        let subject = subject.map(|(window, side)| (window.record, window.bytes, side));
        self.books.with(|books| books.prefetch_started(mark, len, subject));
    }

    fn advise(&self, window: &Window, change: AdviceChange) -> Result<()> {
        let at = self.books.with(|books| {
            books.record(window.record).advised = true;
            books.place_of(window.record, Side::Device, window.bytes.start)
        });
        // SAFETY: the window's borrow keeps its block alive, and its heap migrates.
        unsafe { self.advise_foreign(at, window.len() as u64, change) }
    }

    unsafe fn migrate_foreign(
        &self,
        queue: QueueId,
        at: Place,
        len: u64,
        to: Destination,
    ) -> Result<()> {
        self.books.with(|books| books.alive())?;
        // SAFETY: the caller's promise.
        self.checked(unsafe { self.backend.migrate(queue, at, len, to) })
    }

    unsafe fn advise_foreign(&self, at: Place, len: u64, change: AdviceChange) -> Result<()> {
        self.books.with(|books| books.alive())?;
        // SAFETY: the caller's promise.
        self.checked(unsafe { self.backend.advise(at, len, change) })
    }

    fn prefetch_stats(&self) -> PrefetchStats {
        // If this fails, the prefetches that it could not ask about still count as active.
        _ = self.poll_all();
        self.books.with(|books| books.prefetch_stats())
    }

    fn count_access(&self, hit: bool) {
        self.books.with(|books| {
            let stats = &mut books.prefetches.stats;
            *(if hit { &mut stats.hits } else { &mut stats.misses }) += 1;
        });
    }
}
