//! Splitting and merging spans.

use core::hint::select_unpredictable;

use super::{
    Block, PoolError, PoolStats,
    bins::Bins,
    error::Miss,
    search::Source,
    slot::{Corrupt, GAP, Index, LIVE, NONE, Slot, Slots, Spares},
};
use crate::Align;

/// A pool without its slots.
///
/// Every call must be given the same slots, which start out empty. The slice may move and grow
/// between calls.
#[derive(Debug)]
// Small fields first: 16-bit instructions reach only short offsets.
#[repr(C)]
pub(crate) struct Placer {
    /// The granule, less one.
    pub(super) mask: u64,
    pub(super) reserved: u64,
    pub(super) used: u64,
    /// The serial number of the latest block, which counts allocations.
    pub(super) serial: u32,
    pub(super) frees: u32,
    /// The header of the newest region, which leads to the older ones.
    pub(super) newest: Index,
    pub(super) region_serial: u32,
    pub(super) spares: Spares,
    pub(super) bins: Bins,
}

impl Placer {
    pub(crate) const fn new(granule: Align) -> Self {
        Self {
            mask: granule.bytes() - 1,
            reserved: 0,
            used: 0,
            serial: 0,
            frees: 0,
            newest: NONE,
            region_serial: 0,
            spares: Spares::new(),
            bins: Bins::new(granule),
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
        let rounded = size.wrapping_add(self.mask) & !self.mask;
        let placed = match rounded {
            0 if size == 0 => return Ok(Block::EMPTY),
            // Rounding overflowed.
            0 => Err(Miss::Room),
            _ => self.place(slots, rounded, (align.bytes() - 1) & !self.mask),
        };
        placed.map_err(|miss| self.explain(slots, size, miss))
    }

    #[inline(always)]
    fn place(&mut self, slots: &mut [Slot], size: u64, align_mask: u64) -> Result<Block, Miss> {
        let source = if align_mask == 0 { self.find(slots, size)? } else { self.find_aligned(slots, size, align_mask)? };
        match source {
            Source::Gap => {
                let index = self.spares.take(slots)?;
                // Small blocks go to the top, where they do not pin the space between large ones.
                let from_top = (size < slots.at(slots.at(GAP)?.below)?.size) & (align_mask == 0);
                cut(slots, GAP, size, from_top, index)?;
                self.hand_out(slots, index)
            }
            Source::FirstIn(bin) => {
                let index = self.bins.first(bin);
                let left = slots.at(index)?.size.wrapping_sub(size);
                if left == 0 {
                    self.bins.pop(slots, bin)?;
                    return self.hand_out(slots, index);
                }
                let part = self.spares.take(slots)?;
                self.bins.pop(slots, bin)?;
                self.bins.push(slots, index, left)?;
                cut(slots, index, size, false, part)?;
                self.hand_out(slots, part)
            }
        }
    }

    #[inline(always)]
    fn hand_out(&mut self, slots: &mut [Slot], index: Index) -> Result<Block, Miss> {
        let slot = slots.at_mut(index)?;
        self.serial = self.serial.wrapping_add(1);
        self.used = self.used.wrapping_add(slot.size);
        (slot.back, slot.forward) = (LIVE, self.serial);
        Ok(Block { start: slot.start, size: slot.size, index, serial: self.serial })
    }

    #[inline]
    pub(crate) fn free(&mut self, slots: &mut [Slot], block: Block) -> Result<(), PoolError> {
        let Block { index, start, serial, .. } = block;
        match slots.at(index) {
            Ok(slot) if (slot.back, slot.forward, slot.start) == (LIVE, serial, start) => {
                self.used = self.used.wrapping_sub(slot.size);
                self.frees = self.frees.wrapping_add(1);
                Ok(self.merge(slots, index)?)
            }
            _ if index == NONE => Ok(()),
            _ => Err(PoolError::StaleBlock { start }),
        }
    }

    /// Makes the span at `index` free, in one piece with its free neighbours.
    #[inline(always)]
    fn merge(&mut self, slots: &mut [Slot], index: Index) -> Result<(), Corrupt> {
        let below = slots.at(index)?.below;
        let lower = *slots.at(below)?;
        if lower.is_binned() {
            let span = slots.at_mut(index)?;
            (span.start, span.size) = (lower.start, span.size.wrapping_add(lower.size));
            self.discard(slots, below)?;
            slots.link(lower.below, index)?;
        }
        let above = slots.at(index)?.above;
        let upper = *slots.at(above)?;
        if upper.is_binned() {
            let span = slots.at_mut(index)?;
            span.size = span.size.wrapping_add(upper.size);
            self.discard(slots, above)?;
            slots.link(index, upper.above)?;
        }

        let span = *slots.at(index)?;
        if (span.below != GAP) & (span.above != GAP) {
            return self.bins.push(slots, index, span.size);
        }
        self.spares.give(index, slots.at_mut(index)?);
        let gap = slots.at_mut(GAP)?;
        (gap.start, gap.size) = (gap.start.min(span.start), gap.size.wrapping_add(span.size));
        slots.link(span.below, span.above)
    }

    /// Takes the span at `index` out of its bin, and makes its slot spare.
    #[inline(always)]
    pub(super) fn discard(&mut self, slots: &mut [Slot], index: Index) -> Result<(), Corrupt> {
        self.bins.remove(slots, index)?;
        self.spares.give(index, slots.at_mut(index)?);
        Ok(())
    }

    #[cold]
    fn explain(&self, slots: &[Slot], requested: u64, miss: Miss) -> PoolError {
        let free = self.reserved.wrapping_sub(self.used);
        match miss {
            _ if requested > free => PoolError::OutOfBytes { requested, free },
            Miss::Room => PoolError::Fragmented {
                requested,
                free,
                largest: self.largest(slots),
            },
            Miss::Slots => PoolError::out_of(slots),
            Miss::Corrupt => PoolError::Corrupt,
        }
    }

    pub(crate) fn stats(&self, slots: &[Slot]) -> PoolStats {
        PoolStats {
            reserved: self.reserved,
            used: self.used,
            free: self.reserved.wrapping_sub(self.used),
            largest: self.largest(slots),
            live_blocks: self.live_blocks() as usize,
        }
    }

    pub(super) const fn live_blocks(&self) -> u32 {
        self.serial.wrapping_sub(self.frees)
    }
}

/// Moves `size` bytes from one end of the span at `source` to the slot `index`, and gives the size
/// that is left.
#[inline(always)]
pub(super) fn cut(
    slots: &mut [Slot],
    source: Index,
    size: u64,
    from_top: bool,
    index: Index,
) -> Result<u64, Corrupt> {
    let span = slots.at_mut(source)?;
    let left = span.size.wrapping_sub(size);
    let start = span
        .start
        .wrapping_add(select_unpredictable(from_top, left, 0));
    let below = select_unpredictable(from_top, source, span.below);
    let above = select_unpredictable(from_top, span.above, source);
    span.start = span
        .start
        .wrapping_add(select_unpredictable(from_top, 0, size));
    span.size = left;
    let part = slots.at_mut(index)?;
    (part.start, part.size) = (start, size);
    slots.link(below, index)?;
    slots.link(index, above)?;
    Ok(left)
}
