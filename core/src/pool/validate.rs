//! Checks a pool's invariants.

use super::{
    Placer,
    bins::{BINS, Bin},
    slot::{FIRST_IN_BIN, GAP, HEADER, Index, LIVE, NONE, Slot, UNBINNED},
};

type Checked<T = ()> = Result<T, &'static str>;

fn ensure(holds: bool, broken: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(broken) }
}

/// What a walk over all regions found.
#[derive(Default)]
struct Census {
    regions: u64,
    reserved: u64,
    live_blocks: u64,
    used: u64,
    binned_spans: u64,
}

impl Placer {
    pub(crate) fn validate(&self, slots: &[Slot]) -> Checked {
        let census = self.check_regions(slots)?;
        ensure(census.reserved == self.reserved, "the reserved bytes are miscounted")?;
        ensure(census.used == self.used, "the used bytes are miscounted")?;
        ensure(
            census.live_blocks == u64::from(self.live_blocks()),
            "the live blocks are miscounted",
        )?;
        ensure(self.check_bins(slots)? == census.binned_spans, "a free span is in no bin")?;
        let records = census.regions + census.live_blocks + census.binned_spans + u64::from(GAP);
        ensure(
            records + self.count_spares(slots)? == u64::from(self.spares.highest),
            "a slot is lost, or is both spare and in use",
        )?;
        let size_of = |index: Index| slots.get(index as usize).map_or(0, |slot| slot.size);
        ensure(size_of(NONE) == 0, "the scratch slot has a size")?;
        ensure(self.newest != NONE || size_of(GAP) == 0, "there is a gap without a region")
    }

    fn record<'s>(&self, slots: &'s [Slot], index: Index) -> Checked<&'s Slot> {
        slots
            .get(index as usize)
            .filter(|_| index != NONE && index <= self.spares.highest)
            .ok_or("a link leads outside the slots in use")
    }

    fn check_regions(&self, slots: &[Slot]) -> Checked<Census> {
        let mut census = Census::default();
        let mut index = self.newest;
        while index != NONE {
            let header = self.record(slots, index)?;
            ensure(header.back >= HEADER && header.size == 0, "a region has no header")?;
            census.regions += 1;
            ensure(census.regions <= u64::from(self.spares.highest), "the list of regions loops")?;
            self.check_spans(slots, index, &mut census)?;
            index = header.older();
        }
        Ok(census)
    }

    /// Walks one region's ring. It ends, since a loop would break a link to the span below.
    fn check_spans(&self, slots: &[Slot], region: Index, census: &mut Census) -> Checked {
        let mut index = self.record(slots, region)?.above;
        let mut address = self.record(slots, index)?.start;
        let (mut below, mut after_free, mut has_gap) = (region, false, false);
        loop {
            let span = self.record(slots, index)?;
            ensure(span.below == below, "neighbours do not link to each other")?;
            ensure(span.start == address, "spans leave a hole or overlap")?;
            ensure(
                (span.start as usize | span.size) & self.mask == 0,
                "a span is off the granule",
            )?;
            if index == region {
                return ensure(
                    has_gap == (region == self.newest),
                    "the gap is not in the newest region",
                );
            }
            let is_free = index == GAP || span.is_binned();
            ensure(!(is_free && after_free), "free neighbours are not merged")?;
            ensure(index == GAP || span.size != 0, "a span is empty")?;
            if index == GAP {
                ensure(span.back == UNBINNED, "the gap has lost its mark")?;
                has_gap = true;
            } else if is_free {
                census.binned_spans += 1;
            } else {
                ensure(span.back == LIVE, "a span is neither free nor live")?;
                census.live_blocks += 1;
                census.used = census.used.wrapping_add(span.size as u64);
            }
            census.reserved = census.reserved.wrapping_add(span.size as u64);
            address = address.checked_add(span.size as u64).ok_or("a span wraps around")?;
            (below, index, after_free) = (index, span.above, is_free);
        }
    }

    /// Counts the spans in the bins. Each list ends, since a loop would break a back link.
    fn check_bins(&self, slots: &[Slot]) -> Checked<u64> {
        let mut spans = 0;
        for bin in 0..=(BINS - 1) as Bin {
            let (mut back, mut index) = (FIRST_IN_BIN | u32::from(bin), self.bins.first(bin));
            ensure(
                self.bins.is_marked(bin) == (index != NONE),
                "the bitmap disagrees with the bins",
            )?;
            while index != NONE {
                let span = self.record(slots, index)?;
                ensure(span.back == back, "a bin's spans do not link to each other")?;
                ensure(
                    self.record(slots, span.below)?.above == index,
                    "a bin holds a span of no region",
                )?;
                ensure(self.bins.bin_of(span.size) == bin, "a span is in the wrong bin")?;
                spans += 1;
                (back, index) = (index, span.forward);
            }
        }
        Ok(spans)
    }

    fn count_spares(&self, slots: &[Slot]) -> Checked<u64> {
        let (mut spares, mut index) = (0, self.spares.top);
        while index != NONE {
            let slot = self.record(slots, index)?;
            ensure(slot.back == NONE, "a spare slot holds a record")?;
            spares += 1;
            ensure(spares <= u64::from(self.spares.highest), "the list of spare slots loops")?;
            index = slot.forward;
        }
        Ok(spares)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Align, Pool};

    const REGION: usize = 2;
    const FIRST: usize = 3;
    const FREED: usize = 4;
    const THIRD: usize = 5;
    const SPARE: usize = 6;

    /// A live block, a freed one, a live one and the gap, with one spare slot.
    fn sound_pool() -> (Placer, [Slot; 8]) {
        let mut slots = [Slot::EMPTY; 8];
        let mut placer = Placer::new(Align::at_least(16));
        placer.add_region(&mut slots, u64::MAX - 8191..u64::MAX - 4095).unwrap();
        let blocks = [(); 4].map(|()| placer.alloc(&mut slots, 64, Align::ONE).unwrap());
        placer.free(&mut slots, blocks[1]).unwrap();
        placer.free(&mut slots, blocks[3]).unwrap();
        assert_eq!(placer.validate(&slots), Ok(()));
        (placer, slots)
    }

    #[test]
    fn each_corruption_is_named() {
        type Corruption = fn(&mut Placer, &mut [Slot]);
        let cases: &[(Corruption, &str)] = &[
            (|p, _| p.reserved += 16, "the reserved bytes are miscounted"),
            (|p, _| p.used += 16, "the used bytes are miscounted"),
            (|p, _| p.frees += 1, "the live blocks are miscounted"),
            (|p, _| p.spares.top = NONE, "a slot is lost, or is both spare and in use"),
            (|p, _| p.spares.top = FIRST as Index, "a spare slot holds a record"),
            (|p, _| p.bins.occupied[1] = 1, "the bitmap disagrees with the bins"),
            (|p, s| p.bins.remove(s, FREED as Index).unwrap(), "a free span is in no bin"),
            (
                |p, s| {
                    p.bins.remove(s, FREED as Index).unwrap();
                    p.bins.push(s, FREED as Index, 1024).unwrap();
                },
                "a span is in the wrong bin",
            ),
            (|_, s| s[NONE as usize].size = 16, "the scratch slot has a size"),
            (|_, s| s[GAP as usize].back = LIVE, "the gap has lost its mark"),
            (|_, s| s[REGION].back = LIVE, "a region has no header"),
            (|_, s| s[REGION].back |= REGION as u32, "the list of regions loops"),
            (|_, s| s[FIRST].above = 99, "a link leads outside the slots in use"),
            (|_, s| s[FIRST].above = NONE, "a link leads outside the slots in use"),
            (|_, s| s[FIRST].above = SPARE as Index + 1, "a link leads outside the slots in use"),
            (
                |_, s| (s[FIRST].start, s[FIRST].size) = (s[FIRST].start + 8, 56),
                "a span is off the granule",
            ),
            (|_, s| s[FIRST].size += 16, "spans leave a hole or overlap"),
            (|_, s| s[FIRST].size += 1, "a span is off the granule"),
            (|_, s| s[FIRST].size = 0, "a span is empty"),
            (|_, s| s[FIRST].back = UNBINNED, "a span is neither free nor live"),
            (|_, s| s[FREED].back = 7, "a bin's spans do not link to each other"),
            (|_, s| s[THIRD].back = NONE, "free neighbours are not merged"),
            (|_, s| s[THIRD].below = FIRST as Index, "neighbours do not link to each other"),
            (|_, s| s[THIRD].size = usize::MAX - 15, "a span wraps around"),
            (|_, s| s[SPARE].forward = SPARE as Index, "the list of spare slots loops"),
        ];
        for &(corrupt, broken) in cases {
            let (mut placer, mut slots) = sound_pool();
            corrupt(&mut placer, &mut slots);
            let verdict = Pool { placer, slots: &mut slots }.validate();
            assert_eq!(verdict, Err(crate::pool::PoolError::Broken { invariant: broken }));
        }
    }
}
