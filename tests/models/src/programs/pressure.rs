//! Budgets, compaction, the order of accesses, and a handler that gives up buffers.

use std::sync::{Arc, Mutex};

use hetmem::{Buffer, Error, Handle, Options, Pressure, PressureHandler, Result, Side};

use super::execute::World;
use super::ops::{Act, Drive, Guard, Op};

/// What a handler has been told, and has left to give.
pub struct Watch {
    told: Arc<Mutex<Vec<Pressure>>>,
    ballast: Arc<Mutex<Vec<Buffer<u8>>>>,
    is_high: bool,
}

impl<H: Handle + 'static> World<'_, H> {
    /// Judges a call that only storage with movable buffers can serve.
    fn if_movable<T>(&mut self, result: Result<T>, drive: Drive) -> Option<T> {
        if self.erased.is_some() {
            return self.judge.accept_driven(result, drive);
        }
        self.judge.refused(result, |error| matches!(error, Error::Invalid(_)));
        None
    }

    pub fn compact(&mut self, bytes: u64, drive: Drive) {
        let memory = self.memories[0].clone();
        let before = memory.stats().moves.bytes_moved;
        let compacted = self.judge.driver().run(memory.compact(bytes), drive);
        if let Some(copied) = self.if_movable(compacted, drive) {
            let counted = memory.stats().moves.bytes_moved - before;
            let granule = self.judge.setup.granule.max(256);
            ensure!(
                copied == counted && copied <= bytes.max(granule),
                "{copied} B were copied, {counted} B counted"
            );
        }
    }

    pub fn expect_order(&mut self) {
        let spots = self.buffers.iter().map(|(_, spot)| &self.judge.allocations[spot.allocation]);
        let order =
            Vec::from_iter(spots.filter(|held| held.memory == 0).map(|held| held.id).take(7));
        let stated = self.memories[0].expect_order(&order);
        ensure!(stated.is_ok() == self.erased.is_some(), "an order was answered with {stated:?}");
    }

    pub fn laps(&mut self, laps: u8) {
        for index in (0..laps).flat_map({
            let buffers = self.buffers.len() as u8;
            move |_| 0..buffers
        }) {
            self.step(&Op::Use(index, Act::Guard(Guard::on(Side::Device))));
        }
    }

    pub fn set_budget(&mut self, bytes: u64) {
        if self.if_movable(self.memories[0].set_budget(bytes), Drive::Wait).is_some() {
            ensure!(self.memories[0].stats().device.total == bytes, "the budget is not {bytes} B");
            self.check_handler_heard(None);
        }
    }

    pub fn set_threshold(&mut self, percent: f64) {
        let set = self.memories[0].set_pressure_threshold(percent);
        if percent > 100.0 {
            return self.judge.refused(set, |error| matches!(error, Error::Invalid(_)));
        }
        let stats = self.memories[0].stats();
        let is_high = 100 * stats.device.used > percent as u64 * stats.device.total;
        ensure!(set.is_ok() && stats.under_pressure() == is_high, "{stats:?} at {percent}%");
        self.check_handler_heard(None);
    }

    pub fn set_handler(&mut self, ballast: Option<u8>) {
        let removed = self.memories[0].set_pressure_handler(None);
        ensure!(removed.is_ok() == self.erased.is_some(), "a handler's removal gave {removed:?}");
        self.watch = None;
        let (Some(memory), Some(count)) = (&self.erased, ballast) else { return };
        let buffers = (0..count).map(|_| memory.alloc_with(1000, Options::plain().unspecified()));
        let ballast = Arc::new(Mutex::new(Vec::from_iter(
            buffers.filter_map(|buffer| self.judge.accept(buffer)),
        )));
        let watch = Watch { told: Arc::default(), ballast, is_high: false };
        let (told, ballast) = (watch.told.clone(), Arc::downgrade(&watch.ballast));
        let handler = PressureHandler::new(move |pressure| {
            told.lock().unwrap().push(pressure);
            if let (Pressure::Exhausted(_), Some(ballast)) = (pressure, ballast.upgrade()) {
                // Dropping it calls this handler again, so the lock is let go first.
                let buffer = ballast.lock().unwrap().pop();
                drop(buffer);
            }
        });
        ensure!(memory.set_pressure_handler(Some(handler)).is_ok(), "a handler was refused");
        self.watch = Some(watch);
        self.check_handler_heard(None);
    }

    pub fn ballast(&self) -> usize {
        self.watch.as_ref().map_or(0, |watch| watch.ballast.lock().unwrap().len())
    }

    /// Rises and falls take turns.
    pub fn check_crossings(&mut self) {
        let Some(watch) = &mut self.watch else { return };
        for pressure in std::mem::take(&mut *watch.told.lock().unwrap()) {
            if let Pressure::High(_) | Pressure::Normal(_) = pressure {
                watch.is_high ^= true;
                ensure!(
                    watch.is_high == matches!(pressure, Pressure::High(_)),
                    "{pressure:?} again"
                );
            }
        }
    }

    /// After a call that tells the handler, it knows the pressure; or if the call found no room, it
    /// has given all that it had.
    pub fn check_handler_heard(&mut self, error: Option<&Error>) {
        self.check_crossings();
        let Some(watch) = &self.watch else { return };
        match error {
            None => {
                let stats = self.memories[0].stats();
                ensure!(
                    watch.is_high == stats.under_pressure(),
                    "the handler was not told of {stats:?}"
                );
            }
            // A wait for pending frees that times out ends the search.
            Some(Error::OutOfMemory(_)) if self.judge.is_calm() => {
                ensure!(self.ballast() == 0, "the handler was not asked for room");
            }
            Some(_) => {}
        }
    }
}
