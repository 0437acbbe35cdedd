//! Carrying out evictions, and bringing buffers back on demand or ahead of it.

use super::super::{Acquire, Hints, Manager, Queues};
use crate::backend::{Backend, Budget, QueueId};
use crate::coherence::Mode;
use crate::memory::access::Urgency;
use crate::memory::books::{Eviction, Hunt};
use crate::memory::history::Visit;
use crate::memory::{Access, Patience, RecordId, Window, Work};
use crate::{Busy, Error, Lock, Result, Side, Storage};

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    /// Evicts the victim of the first hunt that finds one.
    pub(super) fn evict_any(
        &self,
        hunts: impl IntoIterator<Item = Hunt>,
        patience: Patience,
    ) -> Result<bool> {
        hunts
            .into_iter()
            .try_fold(false, |found, hunt| Ok(found || self.evict_one(hunt, patience)?))
    }

    /// Evicts the best victim, unless it comes into use meanwhile. Returns false if there is none.
    pub(super) fn evict_one(&self, hunt: Hunt, patience: Patience) -> Result<bool> {
        let Some(victim) =
            self.books.with(|books| books.victim(&hunt).and_then(|id| books.pin(id)))
        else {
            return Ok(false);
        };
        match self.evict_pinned(victim, hunt.side, patience) {
            // The host has no room for it either, but others may need none.
            Err(error) if error.is_lack_of_room() && hunt.may_allocate => {
                self.evict_one(Hunt { may_allocate: false, ..hunt }, patience)
            }
            evicted => evicted.map(|()| true),
        }
    }

    /// Goes on with an eviction that a poll left unfinished. Returns false if there is none.
    pub(super) fn resume_eviction(&self, budget: Budget, patience: Patience) -> Result<bool> {
        let Some(victim) = self.books.with(|books| books.resume_eviction(budget)) else {
            return Ok(false);
        };
        self.evict_pinned(victim, Side::Device, patience).map(|()| true)
    }

    /// Evicts a half of a pinned buffer, unless it comes into use, and unpins it.
    fn evict_pinned(&self, victim: RecordId, side: Side, patience: Patience) -> Result<()> {
        let evicted = match self.evict(victim, side, patience) {
            Err(Error::Busy(Busy::OtherSide)) => Ok(()),
            evicted => evicted,
        };
        if side == Side::Device && matches!(evicted, Err(Error::Busy(_))) {
            self.books.with(|books| books.interrupt_eviction(victim));
        }
        self.free_quietly(victim);
        evicted
    }

    fn evict(&self, victim: RecordId, side: Side, patience: Patience) -> Result<()> {
        loop {
            match self.books.with(|books| books.evict(victim, side))? {
                Eviction::Over => return Ok(()),
                Eviction::GiveWay => self.give_way(patience)?,
                Eviction::Settle(blocker) => self.settle(blocker, patience)?,
                Eviction::Save(window) => {
                    let save = match side {
                        Side::Device => Access::host(window, Mode::Read, Work::Transfer),
                        Side::Host => {
                            Access::device(window, Mode::Read, QueueId::TRANSFERS, Work::Transfer)
                        }
                    };
                    self.acquire(&save, patience)?;
                }
            }
        }
    }

    /// Gives an evicted buffer a device half. Its contents follow as any stale ones do.
    #[cold]
    pub(in crate::memory::engine) fn restore(
        &self,
        id: RecordId,
        urgency: Urgency,
        patience: Patience,
    ) -> Result<()> {
        let request = self.books.with(|books| books.restoration(id, urgency));
        let donor = self.allocate_noting(&request, patience).map_err(|error| match error {
            // Room could be made, by a call that may wait.
            Error::OutOfMemory(_) if patience.is_now() => Error::Busy(Busy::MustGrow),
            error => error,
        })?;
        self.books.with(|books| books.restore(id, donor));
        Ok(())
    }

    /// Starts bringing back the evicted buffers that the device will need next. It is only a hint.
    #[cold]
    pub(in crate::memory::engine) fn fetch_ahead(&self, patience: Patience) {
        let patience = match patience {
            Patience::Now => return,
            Patience::Poll(_) => Patience::Poll(None),
            Patience::Block => Patience::Block,
        };
        // Other threads could keep foreseeing more, so this looks only as far as one does.
        for _ in 0..2 {
            let next = self
                .books
                .with(|books| books.foresee().filter(|visit| books.pin(visit.record).is_some()));
            let Some(visit) = next else { return };
            let fetched = self.fetch(visit, patience);
            self.free_quietly(visit.record);
            if fetched.is_err() {
                return;
            }
        }
    }

    fn fetch(&self, Visit { record, reads, .. }: Visit, patience: Patience) -> Result<()> {
        self.restore(record, Urgency::Early, patience)?;
        let bytes = self.books.with(|books| {
            books.mobility.stats.fetched_ahead += 1;
            books.record(record).coherence.whole()
        });
        if !reads {
            return Ok(());
        }
        let queue = self.side_queue(Side::Device).unwrap_or(QueueId::TRANSFERS);
        let window = Window::unborrowed(record, bytes);
        if self
            .acquire(&Access::device(window, Mode::Read, queue, Work::Transfer), Patience::Now)?
            .transferred
        {
            self.prefetch_started(
                self.fence(queue, &[])?,
                bytes.len() as u64,
                Some((&window, Side::Device)),
            );
        }
        Ok(())
    }
}
