//! Choosing a free span for a request.

use super::{
    Placer,
    bins::{TAIL, bin_of},
    slot::{Corrupt, Index, NONE, Slot, Slots},
};

/// How many spans of one bin are looked at before a request is refused.
const PROBES: usize = 4;

impl Placer {
    /// A span that holds `size` bytes at an address with none of the bits in `align_mask`, and the
    /// bytes to skip in it.
    #[inline]
    pub(super) fn find(
        &self,
        slots: &[Slot],
        size: u64,
        align_mask: u64,
    ) -> Result<Option<(Index, u64)>, Corrupt> {
        let fit = |index: Index| -> Result<_, Corrupt> {
            let span = slots.at(index)?;
            let padding = span.start.wrapping_neg() & align_mask;
            Ok((span.size >= size && span.size - size >= padding).then_some((index, padding)))
        };
        let own = bin_of(size);
        if let Some(found) = fit(self.bins.first(own))? {
            return Ok(Some(found));
        }
        let padded = bin_of(size.saturating_add(align_mask));
        if let Some(found) = fit(self.bins.first(self.bins.lowest_from(padded + 1)))? {
            return Ok(Some(found));
        }
        let mut bin = own;
        while bin <= padded {
            let mut index = self.bins.first(bin);
            for _ in 0..PROBES {
                if index == NONE {
                    break;
                }
                if let Some(found) = fit(index)? {
                    return Ok(Some(found));
                }
                index = slots.at(index)?.forward;
            }
            bin = self.bins.lowest_from(bin + 1);
        }
        Ok(None)
    }

    /// The largest size that `find` would find room for.
    pub(super) fn largest(&self, slots: &[Slot]) -> u64 {
        let mut largest = 0;
        for bin in [self.bins.highest().unwrap_or(TAIL), TAIL] {
            let mut index = self.bins.first(bin);
            for _ in 0..PROBES {
                let (true, Ok(span)) = (index != NONE, slots.at(index)) else {
                    break;
                };
                largest = largest.max(span.size);
                index = span.forward;
            }
        }
        largest
    }
}
