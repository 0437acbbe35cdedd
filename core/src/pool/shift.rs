//! What compaction needs: the spans in order of address, and blocks in chosen places.

#[cfg(test)]
mod tests;

use super::error::Miss;
use super::slot::{GAP, Index, Slot, Slots};
use super::{Block, Placer, Region};

/// A block or a free span, as it was when it was looked at.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    index: Index,
    pub start: u64,
    pub size: u64,
    /// A block's [tag](Placer::tag), or any number if it has none. Absent for a free span.
    pub tag: Option<u32>,
}

impl Span {
    pub(crate) fn is(&self, block: Block) -> bool {
        self.index == block.index && self.start == block.start
    }
}

impl Placer {
    /// A region's spans from its start. The last is an empty block that stands for its end.
    pub(crate) fn spans(slots: &[Slot], region: Region) -> impl Iterator<Item = Span> + Clone {
        let above = move |index| slots.at(index).ok().map(|slot| slot.above);
        let indices = core::iter::successors(above(region.index), move |&index| {
            above(index).filter(|_| index != region.index)
        });
        indices.filter_map(move |index| {
            let slot = slots.at(index).ok().filter(|slot| index != GAP || slot.size > 0)?;
            let tag = (!slot.is_binned() && index != GAP).then_some(slot.forward);
            Some(Span { index, start: slot.start, size: slot.size as u64, tag })
        })
    }

    /// Puts `tag` in place of a live block's serial number, so that its span leads to its owner.
    pub(crate) fn tag(slots: &mut [Slot], block: &mut Block, tag: u32) {
        if let Ok(slot) = slots.at_mut(block.index) {
            (slot.forward, block.serial) = (tag, tag);
        }
    }

    /// Makes a block of whole granules within a free span. Fails only for lack of slots.
    pub(crate) fn take_from(
        &mut self,
        slots: &mut [Slot],
        span: Span,
        start: u64,
        size: u64,
    ) -> Option<Block> {
        let (below, size) = ((start - span.start) as usize, size as usize);
        let above = span.size as usize - below - size;
        let whole = span.index != GAP && above == 0;
        let mut take = || -> Result<Index, Miss> {
            match usize::from(below > 0) + usize::from(!whole) {
                2 => self.spares.ensure_two(slots)?,
                1 if !self.spares.any(slots) => return Err(Miss::Slots),
                _ => {}
            }
            if span.index != GAP {
                self.bins.remove(slots, span.index)?;
            }
            if below > 0 {
                self.cut_free(slots, span.index, below)?;
            }
            let index = if whole { span.index } else { self.cut(slots, span.index, size, false)? };
            if span.index != GAP && above > 0 {
                self.bins.push(slots, span.index, above)?;
            }
            Ok(index)
        };
        let (index, _) = take().and_then(|index| self.grant(slots, index, size)).ok()?;
        Some(Block { start, size, index, serial: self.serial })
    }

    /// Has two live blocks that touch trade their sizes, by moving the boundary between them.
    pub(crate) fn trade_sizes(slots: &mut [Slot], lower: &mut Block, upper: &mut Block) {
        (lower.size, upper.size) = (upper.size, lower.size);
        upper.start = lower.start + lower.size();
        for block in [&*lower, &*upper] {
            if let Ok(slot) = slots.at_mut(block.index) {
                (slot.start, slot.size) = (block.start, block.size);
            }
        }
        // An empty gap may lie between them.
        if let Ok(gap) = slots.at_mut(GAP)
            && gap.above == upper.index
        {
            gap.start = upper.start;
        }
    }

    /// Puts a free span first in its bin, where the next request is sure to look.
    pub(crate) fn promote(&mut self, slots: &mut [Slot], span: Span) {
        if span.index != GAP && self.bins.remove(slots, span.index).is_ok() {
            _ = self.bins.push(slots, span.index, span.size as usize);
        }
    }
}
