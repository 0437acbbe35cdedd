//! Prefetches and advice, which may be declined but never fail.
#![allow(unsafe_code)]

use hetmem::backend::Heap;
use hetmem::{
    Advice, Busy, Destination, Error, ForeignRange, Handle, Hint, Prefetchable, Prefetcher,
    Sharing, Side, View,
};

use super::acts::Stage;
use super::execute::World;
use super::judge::Judge;
use super::model::Spot;
use super::ops::Drive;

fn destination(side: Side) -> Destination {
    if side == Side::Host { Destination::Host } else { Destination::Device }
}

impl Judge {
    /// Whether what the hint asked for now holds.
    fn hint(&mut self, hint: Hint) -> bool {
        match hint {
            Hint::Taken => self.accept(Ok(())).is_some(),
            // A migration does not start under a guard.
            Hint::Declined(Error::Busy(Busy::OtherSide)) if self.crowded => false,
            Hint::Declined(error) => self.accept_driven::<()>(Err(error), Drive::Try).is_some(),
            _ => hint == Hint::Unneeded,
        }
    }

    /// Gives or withdraws advice, which the driver must then have or lack at `address`.
    fn advise<H: Handle>(
        &mut self,
        memory: &H,
        (subject, address): (&dyn Prefetchable, Option<u64>),
        advice: Advice,
        withdraw: bool,
    ) {
        let hint = match withdraw {
            true => Prefetcher::new(memory).unadvise(subject, advice),
            false => Prefetcher::new(memory).advise(subject, advice),
        };
        if self.hint(hint)
            && hint == Hint::Taken
            && let Some(address) = address
        {
            let given = self.sim().advice_at(address);
            ensure!(given.contains(&advice) != withdraw, "the driver was told {given:?}");
        }
    }
}

impl<H: Handle> Stage<'_, H> {
    pub fn prefetch(&mut self, view: &View<'_, u8, H>, spot: Spot, side: Side, queue: Option<u8>) {
        self.judge.has_side_queues |= queue.is_none();
        let prefetcher = match queue {
            Some(queue) => Prefetcher::on(self.queue(queue)),
            None => Prefetcher::new(view.memory()),
        };
        let (to, old, before) = (destination(side), prefetcher.stats(), self.judge.moved());
        let hint = prefetcher.prefetch(view, to);
        ensure!(prefetcher.supports(view, to) == (hint != Hint::Unsupported), "{hint:?}");
        self.judge.check_moved(before, spot, side, false);
        if self.judge.hint(hint) && self.judge.of(spot).sharing == Sharing::Mirrored {
            self.judge.of(spot).set_stale(&spot.range(), side, false);
        }
        let (new, taken) = (prefetcher.stats(), u64::from(hint == Hint::Taken));
        let is_counted =
            new.count == old.count + taken && new.bytes == old.bytes + taken * spot.len as u64;
        ensure!(is_counted, "{hint:?} of {spot:?} took {old:?} to {new:?}");
    }

    pub fn advise(&mut self, view: &View<'_, u8, H>, advice: Advice, withdraw: bool) {
        let address = view.info().ok().and_then(|info| info.address);
        self.judge.advise(view.memory(), (view, address), advice, withdraw);
    }
}

impl<H: Handle + 'static> World<'_, H> {
    /// The other memory's buffers are in the batch too, and are passed over.
    pub fn prefetch_all(&mut self, side: Side, drive: Drive) {
        self.judge.has_side_queues = true;
        let prefetcher = Prefetcher::new(&self.memories[0]);
        let subjects = self.buffers.iter().map(|(buffer, _)| buffer as &dyn Prefetchable);
        let old = prefetcher.stats();
        let started = prefetcher.prefetch_all(&Vec::from_iter(subjects), destination(side));
        let finished = self.judge.drive(prefetcher.finish(), drive).is_some();
        let new = prefetcher.stats();
        ensure!(new.count == old.count + started as u64, "{started} took {old:?} to {new:?}");
        ensure!(!finished || new.active == 0, "{new:?} follows the end of every prefetch");
    }

    pub fn hint_foreign(&mut self, side: Side) {
        const LEN: u64 = 256;
        let is_managed = |heap: &Heap| heap.migrates && heap.sharing == Sharing::Coherent;
        let Some(heap) = self.memories[0].heaps().iter().position(is_managed) else { return };
        let Some((_, foreign)) = self.foreign_memory(heap, LEN) else { return };
        let Some(address) = foreign.address else { return };
        // SAFETY: it is managed memory of this device, and is kept until all work has finished.
        let range = unsafe { ForeignRange::new(address, LEN) };
        self.judge.advise(&self.memories[0], (&range, Some(address)), Advice::ReadMostly, false);

        let prefetcher = Prefetcher::on(&self.queues[0][0]);
        let (old, migrations) = (prefetcher.stats(), self.judge.sim().counters().migrations);
        let taken = self.judge.hint(prefetcher.prefetch(&range, destination(side)));
        ensure!(!taken || self.judge.sim().counters().migrations > migrations, "nothing migrated");
        if taken {
            prefetcher.record_hit()
        } else {
            prefetcher.record_miss()
        }
        let (new, taken) = (prefetcher.stats(), u64::from(taken));
        let expected = (old.count + taken, old.hits + taken, old.misses + 1 - taken);
        ensure!((new.count, new.hits, new.misses) == expected, "{old:?} became {new:?}");
        ensure!((new.hit_rate() > 0.0) == (new.hits > 0), "{new:?} has the wrong hit rate");
    }
}
