//! Splitting and merging spans.

use core::hint::select_unpredictable;

use super::{
    Block, PoolError, PoolStats,
    bins::Bins,
    error::Miss,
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
        match self.place(slots, size, align) {
            Ok(block) => Ok(block),
            Err(_) if size == 0 => Ok(Block::EMPTY),
            Err(miss) => Err(self.explain(slots, size, miss)),
        }
    }

    #[inline(always)]
    fn place(&mut self, slots: &mut [Slot], size: u64, align: Align) -> Result<Block, Miss> {
        let size = size.wrapping_add(self.mask) & !self.mask;
        // Either nothing was asked for, or rounding overflowed.
        if size == 0 {
            return Err(Miss::Room);
        }
        let align_mask = (align.bytes() - 1) & !self.mask;
        let source = if align_mask == 0 {
            self.find(slots, size)?
        } else {
            self.align_span(slots, size, align_mask)?
        };

        let span = *slots.at(source)?;
        let index = if source == GAP {
            // Small blocks go to the top, where they do not pin the space between large ones.
            let from_top = (size < slots.at(span.below)?.size) & (align_mask == 0);
            let index = self.spares.take(slots)?;
            cut(slots, GAP, size, from_top, index)?;
            index
        } else if span.size == size {
            self.bins.remove(slots, source)?;
            source
        } else {
            self.cut_binned(slots, source, size)?
        };

        self.serial = self.serial.wrapping_add(1);
        self.used = self.used.wrapping_add(size);
        let slot = slots.at_mut(index)?;
        (slot.back, slot.forward) = (LIVE, self.serial);
        Ok(Block {
            start: slot.start,
            size,
            index,
            serial: self.serial,
        })
    }

    /// Cuts `size` bytes off the bottom of a span in a bin, and gives their new slot.
    #[inline(always)]
    fn cut_binned(&mut self, slots: &mut [Slot], source: Index, size: u64) -> Result<Index, Miss> {
        let index = self.spares.take(slots)?;
        self.bins.remove(slots, source)?;
        let left = cut(slots, source, size, false, index)?;
        self.bins.push(slots, source, left)?;
        Ok(index)
    }

    /// Gives a free span that starts aligned and holds `size` bytes, after splitting off any
    /// padding. If it splits, a slot is left for the block.
    #[inline(never)]
    fn align_span(
        &mut self,
        slots: &mut [Slot],
        size: u64,
        align_mask: u64,
    ) -> Result<Index, Miss> {
        let source = self.find_aligned(slots, size, align_mask)?;
        let span = slots.at(source)?;
        let padding = span.padding(align_mask);
        if padding != 0 {
            let exact = source != GAP && span.size.wrapping_sub(padding) == size;
            self.spares.ensure(slots, if exact { 1 } else { 2 })?;
            let index = self.spares.take(slots)?;
            if source != GAP {
                self.bins.remove(slots, source)?;
            }
            let left = cut(slots, source, padding, false, index)?;
            self.bins.push(slots, index, padding)?;
            if source != GAP {
                self.bins.push(slots, source, left)?;
            }
        }
        Ok(source)
    }

    #[inline]
    pub(crate) fn free(&mut self, slots: &mut [Slot], block: Block) -> Result<(), PoolError> {
        let Block {
            index,
            mut start,
            serial,
            ..
        } = block;
        let Slot {
            mut size,
            mut below,
            mut above,
            ..
        } = match slots.at(index) {
            Ok(slot) if (slot.back, slot.forward, slot.start) == (LIVE, serial, start) => *slot,
            _ if index == NONE => return Ok(()),
            _ => return Err(PoolError::StaleBlock { start }),
        };
        self.used = self.used.wrapping_sub(size);
        self.frees = self.frees.wrapping_add(1);

        let lower = *slots.at(below)?;
        if lower.is_binned() {
            self.discard(slots, below)?;
            (start, size, below) = (lower.start, size.wrapping_add(lower.size), lower.below);
            slots.at_mut(below)?.above = index;
        }
        let upper = *slots.at(above)?;
        if upper.is_binned() {
            self.discard(slots, above)?;
            (size, above) = (size.wrapping_add(upper.size), upper.above);
            slots.at_mut(above)?.below = index;
        }

        if (below == GAP) | (above == GAP) {
            let gap = slots.at_mut(GAP)?;
            (gap.start, gap.size) = (gap.start.min(start), gap.size.wrapping_add(size));
            slots.link(below, above)?;
            self.spares.give(index, slots.at_mut(index)?);
        } else {
            let span = slots.at_mut(index)?;
            (span.start, span.size, span.below, span.above) = (start, size, below, above);
            self.bins.push(slots, index, size)?;
        }
        Ok(())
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
fn cut(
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
