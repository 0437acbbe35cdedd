//! The DMA channels, the table of wakers and the SPI bus's mutex of the bare-metal backends.
#![allow(unsafe_code)]

use std::task::Waker;

use hetmem::backend::{Backend, Fault, Mark, QueueId};
use hetmem::embedded::Wait;
use hetmem::embedded::cache::NoCache;

use super::{Board, Fences, relay};
use crate::embedded::dram::channel::Channel;
use crate::embedded::dram::{Dram, Region};
use crate::embedded::spi_ram::turns::Turns;
use crate::embedded::wakers::Wakers;
use crate::{coin, one_of, switch, together};

const CHANNEL: QueueId = QueueId::new(QueueId::BUILT_IN as u16);

/// Sleeps as a task of an RTOS does, and looks again only when it is notified.
impl Wait for Board<()> {
    fn until(&self, done: &dyn Fn() -> bool) {
        drop(self.when(|()| done()));
    }

    fn notify(&self) {
        self.change(|()| ());
    }
}

impl<W: Wait + Sync> Fences for Dram<NoCache, W> {
    fn completed(&self) -> Result<u64, Fault> {
        Backend::completed(self, CHANNEL)
    }

    fn wait(&self, value: u64) -> Result<(), Fault> {
        Backend::wait(self, Mark::new(CHANNEL, value))
    }

    fn wake_after(&self, value: u64, waker: &Waker) -> Result<(), Fault> {
        Backend::wake_after(self, Mark::new(CHANNEL, value), waker)
    }
}

/// Each waiter is woken by its own signal, in a table with `N` places.
pub fn every_waiter_is_woken<const N: usize>() {
    let wakers = Wakers::<N, _>::new(Board::<()>::default());
    // SAFETY: the region has no bytes.
    let dram = unsafe { Dram::new([Region::new("none", &mut [])], NoCache, wakers) };
    let open = || Ok(dram.guard_opened(CHANNEL).unwrap().get());
    relay(&dram, u64::MAX, open, |value, _| dram.signal_up_to(CHANNEL, value));
}

/// Guards get distinct counts, and no reading goes back or runs ahead, as the 32 bits wrap.
pub fn counts_only_rise() {
    let start = one_of(&[0, (1 << 31) - 2, (1 << 32) - 2, (3 << 31) - 1]);
    let (channel, counts) = (Channel::at(start), Board::<Vec<u64>>::default());
    together(0..3, |_| {
        let (before, count) = (channel.completed(), channel.open());
        assert!(start <= before && before < count && count <= channel.opened());
        counts.now().push(count);
        channel.signal(count);
        let after = channel.completed();
        assert!(count <= after && after <= channel.opened());
    });
    let mut counts = counts.now();
    counts.sort();
    assert_eq!((&counts[..], channel.completed()), (&[1, 2, 3].map(|n| start + n)[..], start + 3));
}

/// One task has the bus at a time, each that waits gets it, and one that gives up leaves it free.
pub fn turns_exclude_each_other() {
    struct Fickle(Board<()>);
    impl Wait for Fickle {
        fn until(&self, done: &dyn Fn() -> bool) {
            if coin() { self.0.until(done) } else { _ = done() }
        }

        fn notify(&self) {
            self.0.notify();
        }
    }
    let (turns, wait, taken) = (Turns::new(0), Fickle(Board::default()), Board::<u32>::default());
    together(0..3, |_| {
        for mut turn in (0..2).filter_map(|_| turns.take(&wait)) {
            let count = *turn;
            switch();
            *turn = count + 1;
            *taken.now() += 1;
        }
    });
    assert_eq!(turns.take(&wait).as_deref(), Some(&*taken.now()));
}
