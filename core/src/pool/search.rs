//! Choosing a free span for a request.

use super::{
    Placer,
    bins::Bin,
    error::Miss,
    slot::{GAP, Index, NONE, Slot, Slots},
};

/// How many spans of one bin are looked at before a request is refused.
const PROBES: usize = 4;

impl Placer {
    /// A span that holds `size` bytes at an address with none of the bits in `align_mask`.
    #[inline(always)]
    pub(super) fn find(
        &self,
        slots: &[Slot],
        size: usize,
        align_mask: usize,
    ) -> Result<Index, Miss> {
        let own = self.bins.bin_of(size);
        let first = self.bins.first(own);
        if slots.at(first)?.holds(size, align_mask) {
            return Ok(first);
        }
        let padded = match align_mask {
            0 => own,
            _ => self.bins.bin_of(size.saturating_add(align_mask)),
        };
        if let Some(bin) = self.bins.next_above(padded) {
            return Ok(self.bins.first(bin));
        }
        let fits_gap = slots.at(GAP)?.holds(size, align_mask);
        if fits_gap && self.spares.any(slots) {
            return Ok(GAP);
        }
        self.probe(slots, own, size, align_mask).ok_or(if fits_gap {
            Miss::Slots
        } else {
            Miss::Room
        })
    }

    /// The last resort, when no bin is sure to do: tries the newest spans from `bin` up.
    #[cold]
    fn probe(&self, slots: &[Slot], mut bin: Bin, size: usize, align_mask: usize) -> Option<Index> {
        loop {
            let mut spans = newest_spans(slots, self.bins.first(bin));
            if let Some((index, _)) = spans.find(|(_, span)| span.holds(size, align_mask)) {
                return Some(index);
            }
            bin = self.bins.next_above(bin)?;
        }
    }

    /// The largest size that can be allocated. A span in a bin needs no spare slot if it is taken
    /// whole, but the gap always does.
    pub(super) fn largest(&self, slots: &[Slot]) -> usize {
        let gap = slots.at(GAP).ok().filter(|_| self.spares.any(slots));
        let first = self.bins.highest().map_or(NONE, |bin| self.bins.first(bin));
        newest_spans(slots, first)
            .fold(gap.map_or(0, |gap| gap.size), |largest, (_, span)| largest.max(span.size))
    }
}

/// The first few spans of the bin that starts at `index`.
fn newest_spans(slots: &[Slot], mut index: Index) -> impl Iterator<Item = (Index, &Slot)> {
    (0..PROBES).map_while(move |_| {
        let span = slots.at(index).ok().filter(|_| index != NONE)?;
        Some((core::mem::replace(&mut index, span.forward), span))
    })
}
