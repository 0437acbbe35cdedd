//! What is tried for an allocation that has nothing left to wait for, cheapest first.

use super::super::Manager;
use crate::backend::Backend;
use crate::memory::access::{Purpose, Urgency};
use crate::memory::books::{Hunt, Need};
use crate::memory::storage::Built;
use crate::memory::{Patience, Request};
use crate::{Cause, Lock, Result, Shortage, Side, Storage, TableKind};

/// A copy within a device is taken to be this much faster than a transfer to it.
const TRANSFER_COST: u64 = 16;

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    /// Does one thing towards room. Returns false if neither the memory nor the program's handler can.
    #[cold]
    pub(in crate::memory::engine) fn relieve(
        &self,
        request: &Request,
        shortage: Shortage,
        patience: Patience,
    ) -> Result<bool> {
        if patience.is_now() {
            return Ok(false);
        }
        if self.books.with(|books| books.is_moving()) {
            return self.finish_move(patience).map(|()| true);
        }
        self.poll_all()?;
        let mut tried = 0;
        while let Some(heap) = self.next_heap(request, tried) {
            tried |= 1 << heap;
            let helped = match self.need(request, heap) {
                _ if shortage.cause == Cause::Slots(TableKind::Buffers) => {
                    self.spare_a_record(request, patience)?
                }
                Ok(need) => self.make_room(request, &need, patience)?,
                Err(_) => false,
            };
            if helped {
                return Ok(true);
            }
        }
        Ok(self.has_eased(request, &shortage)
            || (request.urgency == Urgency::Needed
                && (self.appeal(shortage) || self.has_eased(request, &shortage))))
    }

    /// Begins a move, or evicts a buffer.
    fn make_room(&self, request: &Request, need: &Need<'_>, patience: Patience) -> Result<bool> {
        let (early, budget, limit) =
            (request.urgency == Urgency::Early, need.heap.budget, self.limit(need));
        // Making a host half to get room for a host half would go round in circles.
        let may_allocate = request.purpose != Purpose::Staging;
        let hunts = |heap| {
            [Side::Host, Side::Device].map(|side| Hunt { side, budget, heap, may_allocate, early })
        };
        let evict = |heap| self.evict_any(hunts(heap), patience);

        let (lacking, hopeless) = self.books.with(|books| {
            let lacking = (books.regions.ledger(budget).used + need.size).saturating_sub(limit);
            let evictable = || hunts(None).iter().map(|hunt| books.evictable_bytes(hunt)).sum();
            // Host halves yield too, but their blocks do not say whose they are.
            (
                lacking,
                (lacking > 0 && lacking > evictable())
                    || !(need.heap.staging || books.could_make_room(need, limit)),
            )
        });
        let compacts = lacking == 0 && !early;
        Ok(!hopeless
            && (self.resume_eviction(budget, patience)?
                || (lacking == 0 && self.gather(need, need.size.saturating_mul(TRANSFER_COST)))
                || evict(Some(need.heap_index))?
                || (compacts
                    && (self.gather(need, u64::MAX) || self.begin_compacting(Some(budget), true)))
                || (!early && !Self::is_fixed(need) && evict(None)?)))
    }

    /// Begins sliding buffers together to make room, if that moves at most `most` bytes in all.
    fn gather(&self, need: &Need<'_>, most: u64) -> bool {
        !need.is_dedicated::<Built<S, B>>()
            && self.books.with(|books| {
                let gathering =
                    books.cheapest_gathering(need).filter(|gathering| gathering.cost <= most);
                books.is_moving() || gathering.is_some_and(|gathering| books.gather(gathering))
            })
    }

    /// A host half has a record of its own, so evicting one makes room in a full table.
    fn spare_a_record(&self, request: &Request, patience: Patience) -> Result<bool> {
        let staging = (0..16).zip(self.backend.heaps()).filter(|(_, heap)| heap.staging);
        let early = request.urgency == Urgency::Early;
        let hunts = staging.map(|(index, heap)| Hunt {
            side: Side::Host,
            budget: heap.budget,
            heap: Some(index),
            may_allocate: false,
            early,
        });
        self.evict_any(hunts, patience)
    }

    /// Whether another thread has freed something since the shortage was found.
    fn has_eased(&self, request: &Request, shortage: &Shortage) -> bool {
        let need = self.first_need(request).filter(|need| need.size <= shortage.total);
        need.is_some_and(|need| {
            self.books.with(|books| books.regions.ledger(need.heap.budget).used < shortage.used)
        })
    }
}
