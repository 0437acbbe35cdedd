//! Choosing a free span for a request.

use super::{
    Placer,
    error::Miss,
    slot::{GAP, Index, NONE, Slot, Slots},
};

/// How many spans of one bin are looked at before a request is refused.
const PROBES: usize = 4;

impl Placer {
    /// A span of at least `size` bytes.
    #[inline(always)]
    pub(super) fn find(&self, slots: &[Slot], size: u64) -> Result<Index, Miss> {
        let own = self.bins.bin_of(size);
        let first = self.bins.first(own);
        if slots.at(first)?.size >= size {
            return Ok(first);
        }
        if let Some(bin) = self.bins.next_above(own) {
            return Ok(self.bins.first(bin));
        }
        let fits_gap = slots.at(GAP)?.size >= size;
        if fits_gap && self.spares.any(slots) {
            return Ok(GAP);
        }
        probe(slots, first, size, 0).ok_or(if fits_gap { Miss::Slots } else { Miss::Room })
    }

    /// A span that holds `size` bytes at an address with none of the bits in `align_mask`.
    pub(super) fn find_aligned(
        &self,
        slots: &[Slot],
        size: u64,
        align_mask: u64,
    ) -> Result<Index, Miss> {
        let own = self.bins.bin_of(size);
        let padded = self.bins.bin_of(size.saturating_add(align_mask));
        let larger = self
            .bins
            .next_above(padded)
            .map_or(GAP, |bin| self.bins.first(bin));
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
