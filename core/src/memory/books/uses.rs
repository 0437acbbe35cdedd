//! The device work that may still touch a buffer: one writer or every reading queue, by range.

#[cfg(test)]
mod tests;

use super::RecordId;
use super::timelines::Timelines;
use crate::Side;
use crate::backend::{Mark, QueueId};
use crate::bytes::Bytes;
use crate::list::List;
use crate::memory::Ticket;
use crate::memory::storage::Build;

/// Beyond this many uses, fenced ones are merged so that scans stay short.
const MANY: usize = 32;

/// Which copies of the bytes some work reads or writes. A write counts as a read too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch(u8);

impl Touch {
    const READS: u8 = 0b0101;
    pub const NOTHING: Self = Self(0);

    /// A touch of the copy that `side` works on.
    #[inline]
    pub fn new(side: Side, writes: bool, mirrored: bool) -> Self {
        let bits = if writes { 0b11 } else { 0b01 };
        Self(if mirrored && side == Side::Host { bits << 2 } else { bits })
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn writes(self) -> bool {
        self.0 & !Self::READS != 0
    }

    #[inline]
    fn conflicts_with(self, other: Self) -> bool {
        (self.0 >> 1 & other.0 | other.0 >> 1 & self.0) & Self::READS != 0
    }

    fn includes(self, other: Self) -> bool {
        self.and(other) == self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A guard may still be submitting work. Only a borrow can prove that it is not.
    Guarded,
    /// The core's own work has been submitted, and anyone may fence it.
    Submitted,
    Fenced,
}

#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub bytes: Bytes,
    /// The mark's value once fenced; until then, the ticket's number.
    value: u64,
    /// The serial number of a queue that has already been ordered after this use, or zero.
    ordered: u32,
    pub queue: QueueId,
    pub touch: Touch,
    pub phase: Phase,
}

/// What stands between an access and its bytes.
#[derive(Clone, Copy, Debug)]
pub enum Blocker {
    /// Work that has no fence yet.
    Open(Ticket),
    Fenced(Mark),
}

impl Use {
    fn mark(&self) -> Option<Mark> {
        (self.phase == Phase::Fenced).then_some(Mark { queue: self.queue, value: self.value })
    }

    pub fn is_finished<S: Build>(&self, timelines: &Timelines<S>) -> bool {
        self.mark().is_some_and(|mark| timelines.is_complete(mark))
    }

    pub fn blocker(&self, record: RecordId) -> Blocker {
        let ticket = Ticket { record, queue: self.queue, number: self.value, due: None };
        self.mark().map_or(Blocker::Open(ticket), Blocker::Fenced)
    }
}

/// The queue that is about to touch some bytes, and its serial number.
#[derive(Clone, Copy, Debug)]
pub struct Submitter {
    pub queue: QueueId,
    pub serial: u32,
}

#[derive(Debug)]
pub struct Uses<L>(L);

impl<L: List<Use>> Uses<L> {
    pub const EMPTY: Self = Self(L::EMPTY);

    #[inline]
    pub fn all(&self) -> &[Use] {
        &self.0
    }

    /// The ranges that have no fence yet.
    #[inline]
    pub fn tickets(&self, record: RecordId) -> impl Iterator<Item = Ticket> {
        self.0.iter().filter_map(move |work| match work.blocker(record) {
            Blocker::Open(ticket) => Some(ticket),
            Blocker::Fenced(_) => None,
        })
    }

    /// Forgets the uses that are known to have finished.
    #[inline]
    pub fn prune<S: Build>(&mut self, timelines: &Timelines<S>) {
        if !self.0.is_empty() {
            self.0.retain(|work| !work.is_finished(timelines));
        }
    }

    pub fn any_unfinished<S: Build>(&self, bytes: Bytes, timelines: &Timelines<S>) -> bool {
        self.0.iter().any(|work| work.bytes.overlaps(bytes) && !work.is_finished(timelines))
    }

    /// The first use that must finish before `touch`, and that `by` does not already follow.
    #[inline]
    pub fn conflict(&self, bytes: Bytes, touch: Touch, by: Option<Submitter>) -> Option<&Use> {
        let follows = |work: &Use, by: Submitter| {
            work.phase == Phase::Fenced
                && (work.queue == by.queue || (by.serial != 0 && work.ordered == by.serial))
        };
        self.0.iter().find(|work| {
            work.bytes.overlaps(bytes)
                && work.touch.conflicts_with(touch)
                && !by.is_some_and(|by| follows(work, by))
        })
    }

    /// Notes that the queue with this serial number now follows `mark`.
    pub fn ordered(&mut self, mark: Mark, serial: u32) {
        for work in self.0.iter_mut() {
            if work.mark().is_some_and(|own| own.queue == mark.queue && own.value <= mark.value) {
                work.ordered = serial;
            }
        }
    }

    /// Opens a range, if there is room or room can be made without waiting.
    pub fn open(&mut self, ticket: Ticket, bytes: Bytes, touch: Touch, phase: Phase) -> bool {
        let queue = ticket.queue;
        // Queues run in order, so the new fence will stand in for the ones that it covers.
        self.0.retain(|old| {
            !(old.phase == Phase::Fenced
                && old.queue == queue
                && bytes.covers(old.bytes)
                && touch.includes(old.touch))
        });
        if self.0.spare() == 0 || self.0.len() >= MANY {
            self.merge_two();
        }
        let room = self.0.spare() > 0;
        if room {
            self.0.push(Use { bytes, value: ticket.number, ordered: 0, queue, touch, phase });
        }
        room
    }

    /// Adds more work to an open range, if it still is open. It gets a new number, so that a
    /// fence that someone else is recording for the old one cannot close it too early.
    pub fn extend(&mut self, old: u64, new: u64, bytes: Bytes, touch: Touch) -> bool {
        self.find_open(old)
            .map(|work| {
                (work.value, work.bytes, work.touch) =
                    (new, work.bytes.hull(bytes), work.touch.and(touch))
            })
            .is_some()
    }

    pub fn close(&mut self, number: u64, value: u64) -> bool {
        self.find_open(number)
            .map(|work| (work.value, work.phase) = (value, Phase::Fenced))
            .is_some()
    }

    /// Notes that the guards of these uses are gone, so that anyone may fence them.
    #[inline]
    pub fn orphan(&mut self, gone: impl Fn(&Use) -> bool) {
        for work in self.0.iter_mut().filter(|work| work.phase == Phase::Guarded && gone(work)) {
            work.phase = Phase::Submitted;
        }
    }

    pub fn orphan_ticket(&mut self, number: u64) {
        self.orphan(|work| work.value == number);
    }

    /// Enters a write that began before the buffer did, in an empty table.
    pub fn await_writer(&mut self, mark: Mark, bytes: Bytes) {
        let touch = Touch::new(Side::Device, true, false);
        self.0.push(Use {
            bytes,
            value: mark.value,
            ordered: 0,
            queue: mark.queue,
            touch,
            phase: Phase::Fenced,
        });
    }

    /// Enters a finished use that touches nothing, in an empty table, only to name its queue.
    pub fn remember(&mut self, queue: QueueId) {
        let (bytes, touch) = (Bytes::new(0, 0), Touch::NOTHING);
        self.0.push(Use { bytes, value: 0, ordered: 0, queue, touch, phase: Phase::Fenced });
    }

    /// Makes every use cover `bytes`, for the next owner of the block.
    pub fn bequeath(&mut self, bytes: Bytes) {
        for work in self.0.iter_mut() {
            work.bytes = bytes;
        }
    }

    fn find_open(&mut self, number: u64) -> Option<&mut Use> {
        self.0.iter_mut().find(|work| work.phase != Phase::Fenced && work.value == number)
    }

    /// Merging fenced uses only makes later accesses wait for more than they need.
    fn merge_two(&mut self) {
        let mergeable = |a: &Use, b: &Use| {
            a.phase == Phase::Fenced && b.phase == Phase::Fenced && a.queue == b.queue
        };
        let pair =
            self.0.iter().enumerate().filter(|(_, work)| work.phase == Phase::Fenced).find_map(
                |(first, a)| {
                    let later = self.0.iter().skip(first + 1).position(|b| mergeable(a, b))?;
                    Some((first, first + 1 + later))
                },
            );
        if let Some((first, second)) = pair {
            let (a, b) = (self.0[first], self.0[second]);
            self.0[first] = Use {
                bytes: a.bytes.hull(b.bytes),
                value: a.value.max(b.value),
                ordered: 0,
                touch: a.touch.and(b.touch),
                ..a
            };
            self.0.remove(second..second + 1);
        }
    }
}
