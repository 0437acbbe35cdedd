//! Adding and releasing regions.

use core::ops::Range;

use super::{
    Placer, PoolError, Region,
    bins::TAIL,
    slot::{Corrupt, HEADER, Index, NONE, Slot, Slots},
};

impl Placer {
    pub(crate) fn add_region(
        &mut self,
        slots: &mut [Slot],
        range: Range<u64>,
    ) -> Result<Region, PoolError> {
        let start = range.start.saturating_add(self.mask) & !self.mask;
        let end = range.end & !self.mask;
        if start >= end {
            return Err(PoolError::EmptyRegion {
                start: range.start,
                end: range.end,
            });
        }
        let mut other = self.newest;
        while other != NONE {
            let header = slots.at(other)?;
            if start < header.end() && header.start < end {
                return Err(PoolError::Overlap {
                    start: header.start,
                    end: header.end(),
                });
            }
            other = header.back & !HEADER;
        }

        let (index, span) = self.spares.take_two(slots)?;
        let (size, serial, older) = (end - start, self.next_serial(), self.newest);
        *slots.at_mut(NONE)? = Slot::EMPTY;
        *slots.at_mut(index)? = Slot {
            start,
            size,
            below: span,
            above: span,
            back: HEADER | older,
            forward: serial,
        };
        *slots.at_mut(span)? = Slot {
            start,
            size,
            below: index,
            above: index,
            ..Slot::EMPTY
        };
        self.newest = index;
        self.rebin_end(slots, older)?;
        self.bins.push(slots, span, TAIL)?;
        self.reserved = self.reserved.wrapping_add(size);
        Ok(Region {
            start,
            size,
            index,
            serial,
        })
    }

    pub(crate) fn release_region(
        &mut self,
        slots: &mut [Slot],
        region: Region,
    ) -> Result<(), PoolError> {
        let Region {
            start,
            size,
            index,
            serial,
        } = region;
        let (mut newer, mut current) = (NONE, self.newest);
        while current != NONE && current != index {
            (newer, current) = (current, slots.at(current)?.back & !HEADER);
        }
        let header = match slots.at(current) {
            Ok(header)
                if current != NONE
                    && (header.start, header.size, header.forward) == (start, size, serial) =>
            {
                *header
            }
            _ => return Err(PoolError::StaleRegion { start }),
        };
        if header.above != header.below || !slots.at(header.above)?.is_free() {
            return Err(PoolError::RegionInUse { start });
        }

        self.discard(slots, header.above)?;
        self.spares.give(index, slots.at_mut(index)?);
        self.reserved = self.reserved.wrapping_sub(size);
        if newer == NONE {
            self.newest = header.back & !HEADER;
            self.rebin_end(slots, self.newest)?;
        } else {
            slots.at_mut(newer)?.back = header.back;
        }
        Ok(())
    }

    /// Moves the free end of a region to the right bin, when it becomes or stops being the newest.
    fn rebin_end(&mut self, slots: &mut [Slot], header: Index) -> Result<(), Corrupt> {
        let index = slots.at(header)?.below;
        let end = *slots.at(index)?;
        if header != NONE && end.is_free() {
            self.bins.remove(slots, index)?;
            self.bins
                .push(slots, index, self.bin_for(end.size, header))?;
        }
        Ok(())
    }
}
