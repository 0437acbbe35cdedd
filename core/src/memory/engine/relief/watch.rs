//! Calling the program's pressure handler.

use core::sync::atomic::Ordering::Relaxed;

use super::super::{Manager, OnDrop};
use crate::backend::{Backend, Budget, Device};
use crate::memory::RecordId;
use crate::memory::books::Books;
use crate::memory::storage::Built;
use crate::{Lock, Pressure, PressureHandler, Shortage, Storage, Usage};

/// A handler that allocates could call itself without end, and there is no telling threads apart.
const MOST_APPEALS: u8 = 32;

impl<B: Backend, L: Lock, S: Storage> Manager<B, L, S> {
    pub(super) fn watch(&self, handler: Option<PressureHandler>) {
        // The old one may own buffers, so it is dropped outside the lock.
        _ = self.books.with(|books| {
            self.watched.store(handler.is_some(), Relaxed);
            books.mobility.pressed = false;
            core::mem::replace(&mut books.mobility.handler, handler)
        });
        self.notice_pressure();
    }

    /// Tells the handler if utilization has crossed the threshold.
    #[inline]
    pub(in crate::memory::engine) fn notice_pressure(&self) {
        if S::MOVES && self.watched.load(Relaxed) {
            self.report_crossing();
        }
    }

    /// The same after an allocation, which nothing owns yet: it is freed if the handler panics.
    #[inline]
    pub(in crate::memory::engine) fn notice_pressure_from(&self, allocated: RecordId) {
        if S::MOVES && self.watched.load(Relaxed) {
            let on_unwind = OnDrop(|| self.free_quietly(allocated));
            self.report_crossing();
            core::mem::forget(on_unwind);
        }
    }

    /// One caller tells at a time, or the handler could hear `Normal` before the `High` that it ends.
    #[cold]
    fn report_crossing(&self) {
        let device = self.backend.device();
        let next = |books: &mut Books<Built<S, B>>| {
            let usage = self.usage(books, Budget::Device, &device);
            let pressed = usage.utilization() > books.pressure_threshold;
            let mobility = &mut *books.mobility;
            let is_news = !mobility.telling && mobility.pressed != pressed;
            let handler = mobility.handler.as_ref().filter(|_| is_news)?.clone();
            (mobility.pressed, mobility.telling) = (pressed, true);
            Some((handler, if pressed { Pressure::High(usage) } else { Pressure::Normal(usage) }))
        };
        while let Some((handler, pressure)) = self.books.with(next) {
            let _told = OnDrop(|| self.books.with(|books| books.mobility.telling = false));
            handler.tell(pressure);
        }
    }

    /// Tells the handler that an allocation is about to fail. Returns whether it made room.
    #[cold]
    pub(in crate::memory::engine) fn appeal(&self, shortage: Shortage) -> bool {
        let device = self.backend.device();
        let standing = |books: &mut Books<Built<S, B>>| {
            let [device, host] =
                [Budget::Device, Budget::Host].map(|budget| self.usage(books, budget, &device));
            let live = books.counts.allocations - books.counts.frees;
            let room = i128::from(device.total)
                - i128::from(device.used)
                - i128::from(host.used)
                - i128::from(live);
            (room, books.counts.frees, books.mobility.refusals)
        };
        for _ in 0..MOST_APPEALS {
            let heard = self.books.with(|books| {
                let mobility = &mut *books.mobility;
                let handler =
                    mobility.handler.as_ref().filter(|_| mobility.appeals < MOST_APPEALS)?.clone();
                mobility.appeals += 1;
                Some((handler, standing(books)))
            });
            let Some((handler, (room, frees, refusals))) = heard else { return false };
            let ending = OnDrop(|| self.books.with(|books| books.mobility.appeals -= 1));
            handler.tell(Pressure::Exhausted(shortage));
            drop(ending);
            let (room_now, frees_now, refusals_now) = self.books.with(standing);
            if room_now > room {
                return true;
            }
            // Another thread may have taken what was freed, so it is asked for more until it has none.
            if frees_now == frees || refusals_now != refusals {
                break;
            }
        }
        self.books.with(|books| books.mobility.refusals = books.mobility.refusals.wrapping_add(1));
        false
    }

    fn usage(&self, books: &mut Books<Built<S, B>>, budget: Budget, device: &Device<'_>) -> Usage {
        let limit = books.limit(budget, self.config.limit(budget, device));
        books.regions.ledger(budget).usage(limit)
    }
}
