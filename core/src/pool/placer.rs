//! Splitting and merging spans.

use super::{
    Block, PoolError, PoolStats,
    bins::{Bins, TAIL, bin_of},
    slot::{Corrupt, Index, LIVE, NONE, Slot, Slots, Spares},
};
use crate::Align;

/// A pool without its slots.
///
/// Every call must be given the same slots, though the slice may move and grow between calls.
#[derive(Debug)]
pub(crate) struct Placer {
    /// The granule, less one.
    pub(super) mask: u64,
    pub(super) reserved: u64,
    pub(super) used: u64,
    pub(super) live_blocks: u32,
    /// The serial number of the next block or region.
    pub(super) serial: u32,
    /// The header of the newest region, which leads to the older ones.
    pub(super) newest: Index,
    pub(super) spares: Spares,
    pub(super) bins: Bins,
}

impl Placer {
    pub(crate) const fn new(granule: Align) -> Self {
        Self {
            mask: granule.bytes() - 1,
            reserved: 0,
            used: 0,
            live_blocks: 0,
            serial: 0,
            newest: NONE,
            spares: Spares::new(),
            bins: Bins::new(),
        }
    }

    pub(crate) const fn granule(&self) -> u64 {
        self.mask + 1
    }

    #[inline]
    pub(crate) fn alloc(
        &mut self,
        slots: &mut [Slot],
        size: u64,
        align: Align,
    ) -> Result<Block, PoolError> {
        // Zero if the size is zero or overflows.
        let rounded = size.wrapping_add(self.mask) & !self.mask;
        if rounded == 0 || self.newest == NONE {
            return if size == 0 {
                Ok(Block::EMPTY)
            } else {
                Err(self.refusal(slots, size))
            };
        }
        let align_mask = (align.bytes() - 1) & !self.mask;
        let Some((index, padding)) = self.find(slots, rounded, align_mask)? else {
            return Err(self.refusal(slots, size));
        };
        let span = *slots.at(index)?;
        let mut index = index;
        if padding != 0 {
            if span.size - padding > rounded {
                let (first, second) = self.spares.take_two(slots)?;
                self.spares.give(first, slots.at_mut(first)?);
                self.spares.give(second, slots.at_mut(second)?);
            }
            let rest = self.spares.take(slots)?;
            self.bins.remove(slots, index)?;
            self.split(slots, index, padding, rest)?;
            self.bins.push(slots, index, bin_of(padding))?;
            index = rest;
        }
        if span.size - padding > rounded {
            let rest = self.spares.take(slots)?;
            self.bins.remove(slots, index)?;
            self.split(slots, index, rounded, rest)?;
        } else {
            self.bins.remove(slots, index)?;
        }
        let serial = self.next_serial();
        let slot = slots.at_mut(index)?;
        slot.back = LIVE;
        slot.forward = serial;
        self.used = self.used.wrapping_add(rounded);
        self.live_blocks = self.live_blocks.wrapping_add(1);
        Ok(Block {
            start: slot.start,
            size: rounded,
            index,
            serial,
        })
    }

    /// Cuts the span at `index` down to `size`, and records what is left as a free span at `rest`.
    #[inline]
    fn split(
        &mut self,
        slots: &mut [Slot],
        index: Index,
        size: u64,
        rest: Index,
    ) -> Result<(), Corrupt> {
        let span = slots.at_mut(index)?;
        let (start, left, above) = (
            span.start.wrapping_add(size),
            span.size.wrapping_sub(size),
            span.above,
        );
        span.size = size;
        span.above = rest;
        slots.at_mut(above)?.below = rest;
        *slots.at_mut(rest)? = Slot {
            start,
            size: left,
            below: index,
            above,
            ..Slot::EMPTY
        };
        self.bins.push(slots, rest, self.bin_for(left, above))
    }

    #[inline]
    pub(crate) fn free(&mut self, slots: &mut [Slot], block: Block) -> Result<(), PoolError> {
        let index = block.index;
        let Slot {
            mut start,
            mut size,
            mut below,
            mut above,
            ..
        } = match slots.at(index) {
            Ok(slot) if self.is_live(slot, block) => *slot,
            _ if block.size == 0 => return Ok(()),
            _ => return Err(PoolError::StaleBlock { start: block.start }),
        };
        self.used = self.used.wrapping_sub(size);
        self.live_blocks = self.live_blocks.wrapping_sub(1);

        let lower = *slots.at(below)?;
        if lower.is_free() {
            self.discard(slots, below)?;
            start = lower.start;
            size = size.wrapping_add(lower.size);
            below = lower.below;
            slots.at_mut(below)?.above = index;
        }
        let upper = *slots.at(above)?;
        if upper.is_free() {
            self.discard(slots, above)?;
            size = size.wrapping_add(upper.size);
            above = upper.above;
            slots.at_mut(above)?.below = index;
        }
        *slots.at_mut(index)? = Slot {
            start,
            size,
            below,
            above,
            ..Slot::EMPTY
        };
        Ok(self.bins.push(slots, index, self.bin_for(size, above))?)
    }

    #[inline]
    fn is_live(&self, slot: &Slot, block: Block) -> bool {
        // Slots never taken may still hold the records of an earlier pool.
        block.index.wrapping_sub(1) < self.spares.highest
            && (slot.back, slot.forward) == (LIVE, block.serial)
            && (slot.start, slot.size) == (block.start, block.size)
    }

    /// Forgets the free span at `index`.
    #[inline]
    pub(super) fn discard(&mut self, slots: &mut [Slot], index: Index) -> Result<(), Corrupt> {
        self.bins.remove(slots, index)?;
        self.spares.give(index, slots.at_mut(index)?);
        Ok(())
    }

    /// The bin for a free span of `size` bytes whose upper neighbour is `above`.
    #[inline]
    pub(super) fn bin_for(&self, size: u64, above: Index) -> usize {
        if above == self.newest {
            TAIL
        } else {
            bin_of(size)
        }
    }

    #[inline]
    pub(super) fn next_serial(&mut self) -> u32 {
        self.serial = self.serial.wrapping_add(1);
        self.serial
    }

    #[cold]
    fn refusal(&self, slots: &[Slot], requested: u64) -> PoolError {
        let free = self.reserved.wrapping_sub(self.used);
        if requested > free {
            return PoolError::OutOfBytes { requested, free };
        }
        PoolError::Fragmented {
            requested,
            free,
            largest: self.largest(slots),
        }
    }

    pub(crate) fn stats(&self, slots: &[Slot]) -> PoolStats {
        PoolStats {
            reserved: self.reserved,
            used: self.used,
            free: self.reserved.wrapping_sub(self.used),
            largest: self.largest(slots),
            live_blocks: self.live_blocks as usize,
        }
    }
}
