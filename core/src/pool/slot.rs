//! The pool's records, and the store that they are taken from.

use super::{PoolError, bins::Head};

/// The position of a slot in the caller's slice.
pub(super) type Index = u32;

/// Ends a list. Slot 0 is a scratch record of size 0, so following or writing through this link
/// needs no branch.
pub(super) const NONE: Index = 0;

/// `Slot::back` of a span that is first in its bin, plus the number of the bin.
pub(super) const FIRST_IN_BIN: u32 = 1 << 30;
/// `Slot::back` of a live block.
pub(super) const LIVE: u32 = 1 << 31;
/// `Slot::back` of a region's header, plus the index of the next older header.
pub(super) const HEADER: u32 = LIVE | FIRST_IN_BIN;

/// Slots beyond this many cannot be named, and are left unused.
const MAX_SLOTS: usize = if Head::BITS < 30 {
    Head::MAX as usize
} else {
    1 << 30
};

/// Room for one of a [`Pool`](super::Pool)'s records: 32 bytes.
///
/// A pool uses at most 65,535 slots on 32-bit targets, and 2³⁰ on 64-bit ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slot {
    pub(super) start: u64,
    pub(super) size: u64,
    /// The neighbours by address, in a ring through the region's header.
    pub(super) below: Index,
    pub(super) above: Index,
    /// In a free span, the previous span of its bin. Otherwise one of the marks above.
    pub(super) back: u32,
    /// In a free span or a spare slot, the next of its list. Otherwise the serial number.
    pub(super) forward: u32,
}

impl Slot {
    /// An unused slot. It is all zeros, so a static array of them takes no flash.
    pub const EMPTY: Self = Self {
        start: 0,
        size: 0,
        below: NONE,
        above: NONE,
        back: NONE,
        forward: NONE,
    };

    #[inline]
    pub(super) const fn is_free(&self) -> bool {
        self.back < LIVE
    }

    #[inline]
    pub(super) const fn end(&self) -> u64 {
        self.start.wrapping_add(self.size)
    }
}

/// The number of slots with which a pool never runs out, however fragmented, while it has at most
/// `blocks` live blocks and `regions` regions.
pub const fn slots_needed(blocks: usize, regions: usize) -> usize {
    // Each block and each region has a record, and at most one free span follows each.
    blocks
        .saturating_add(regions)
        .saturating_mul(2)
        .saturating_add(1)
}

/// A link led outside the slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Corrupt;

impl From<Corrupt> for PoolError {
    #[inline]
    fn from(_: Corrupt) -> Self {
        Self::Corrupt
    }
}

/// Indexing that cannot panic.
pub(super) trait Slots {
    fn at(&self, index: Index) -> Result<&Slot, Corrupt>;
    fn at_mut(&mut self, index: Index) -> Result<&mut Slot, Corrupt>;
}

impl Slots for [Slot] {
    #[inline(always)]
    fn at(&self, index: Index) -> Result<&Slot, Corrupt> {
        self.get(index as usize).ok_or(Corrupt)
    }

    #[inline(always)]
    fn at_mut(&mut self, index: Index) -> Result<&mut Slot, Corrupt> {
        self.get_mut(index as usize).ok_or(Corrupt)
    }
}

/// The slots that hold no record: a stack of those given back, then those never touched.
#[derive(Debug)]
pub(super) struct Spares {
    pub(super) top: Index,
    /// The highest slot that was ever taken.
    pub(super) highest: Index,
}

impl Spares {
    pub(super) const fn new() -> Self {
        Self {
            top: NONE,
            highest: NONE,
        }
    }

    /// Takes a slot, whose fields the caller must all set.
    #[inline]
    pub(super) fn take(&mut self, slots: &[Slot]) -> Result<Index, PoolError> {
        let index = self.top;
        if index != NONE {
            self.top = slots.at(index)?.forward;
            return Ok(index);
        }
        let usable = slots.len().min(MAX_SLOTS);
        let index = self.highest.wrapping_add(1);
        if index as usize >= usable {
            return Err(PoolError::OutOfSlots { slots: usable });
        }
        self.highest = index;
        Ok(index)
    }

    /// Takes two slots, or none.
    pub(super) fn take_two(&mut self, slots: &mut [Slot]) -> Result<(Index, Index), PoolError> {
        let first = self.take(slots)?;
        match self.take(slots) {
            Ok(second) => Ok((first, second)),
            Err(error) => {
                self.give(first, slots.at_mut(first)?);
                Err(error)
            }
        }
    }

    #[inline]
    pub(super) fn give(&mut self, index: Index, slot: &mut Slot) {
        slot.back = NONE;
        slot.forward = self.top;
        self.top = index;
    }
}
