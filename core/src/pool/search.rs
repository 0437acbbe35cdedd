//! Choosing a free span for a request.

use super::{
    Placer,
    bins::Bin,
    error::Miss,
    placer::cut,
    slot::{GAP, Index, NONE, Slot, Slots},
};

/// How many spans of one bin are looked at before a request is refused.
const PROBES: usize = 4;

/// The free span that a block is to be cut from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    FirstIn(Bin),
    Gap,
}

impl Placer {
    /// A span of at least `size` bytes.
    #[inline(always)]
    pub(super) fn find(&mut self, slots: &mut [Slot], size: u64) -> Result<Source, Miss> {
        let own = self.bins.bin_of(size);
        let first = self.bins.first(own);
        if slots.at(first)?.size >= size {
            return Ok(Source::FirstIn(own));
        }
        if let Some(bin) = self.bins.next_above(own) {
            return Ok(Source::FirstIn(bin));
        }
        if slots.at(GAP)?.size >= size && self.spares.any(slots) {
            return Ok(Source::Gap);
        }
        self.find_behind_first(slots, size, own)
    }

    #[cold]
    fn find_behind_first(&mut self, slots: &mut [Slot], size: u64, bin: Bin) -> Result<Source, Miss> {
        match probe(slots, self.bins.first(bin), size, 0) {
            Some(index) => self.prepare(slots, index, size, 0),
            None if slots.at(GAP)?.size >= size => Err(Miss::Slots),
            None => Err(Miss::Room),
        }
    }

    /// A span of at least `size` bytes, whose start has none of the bits in `align_mask`.
    #[inline(never)]
    pub(super) fn find_aligned(&mut self, slots: &mut [Slot], size: u64, align_mask: u64) -> Result<Source, Miss> {
        let index = self.choose_aligned(slots, size, align_mask)?;
        self.prepare(slots, index, size, align_mask)
    }

    fn choose_aligned(&self, slots: &[Slot], size: u64, align_mask: u64) -> Result<Index, Miss> {
        let own = self.bins.bin_of(size);
        let padded = self.bins.bin_of(size.saturating_add(align_mask));
        let larger = self.bins.next_above(padded).map_or(GAP, |bin| self.bins.first(bin));
        for index in [self.bins.first(own), self.bins.first(padded), larger] {
            if slots.at(index)?.holds(size, align_mask) {
                return Ok(index);
            }
        }
        // No bin above `padded` is occupied, or its span would have done.
        let mut next = Some(own);
        while let Some(bin) = next {
            if let Some(index) = probe(slots, self.bins.first(bin), size, align_mask) {
                return Ok(index);
            }
            next = self.bins.next_above(bin);
        }
        Err(Miss::Room)
    }

    /// Splits any padding off the span at `index`, and moves the rest to the front of its bin. It
    /// does so only if the block can then be cut.
    fn prepare(&mut self, slots: &mut [Slot], index: Index, size: u64, align_mask: u64) -> Result<Source, Miss> {
        let span = slots.at(index)?;
        let padding = span.padding(align_mask);
        let left = span.size.wrapping_sub(padding);
        self.spares.ensure(slots, usize::from(padding != 0) + usize::from(left != size || index == GAP))?;
        if padding != 0 {
            let part = self.spares.take(slots)?;
            cut(slots, index, padding, false, part)?;
            self.bins.push(slots, part, padding)?;
        }
        if index == GAP {
            return Ok(Source::Gap);
        }
        self.bins.remove(slots, index)?;
        self.bins.push(slots, index, left)?;
        Ok(Source::FirstIn(self.bins.bin_of(left)))
    }

    /// The largest size that can be allocated. A span in a bin needs no spare slot if it is taken
    /// whole, but the gap always does.
    pub(super) fn largest(&self, slots: &[Slot]) -> u64 {
        let gap = slots.at(GAP).ok().filter(|_| self.spares.any(slots));
        let first = self.bins.highest().map_or(NONE, |bin| self.bins.first(bin));
        newest_spans(slots, first).fold(gap.map_or(0, |gap| gap.size), |largest, (_, span)| {
            largest.max(span.size)
        })
    }
}

#[cold]
fn probe(slots: &[Slot], first: Index, size: u64, align_mask: u64) -> Option<Index> {
    newest_spans(slots, first)
        .find(|(_, span)| span.holds(size, align_mask))
        .map(|(index, _)| index)
}

/// The first few spans of the bin that starts at `index`.
fn newest_spans(slots: &[Slot], mut index: Index) -> impl Iterator<Item = (Index, &Slot)> {
    (0..PROBES).map_while(move |_| {
        let span = slots.at(index).ok().filter(|_| index != NONE)?;
        Some((core::mem::replace(&mut index, span.forward), span))
    })
}
