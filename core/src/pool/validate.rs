//! Checks a pool's invariants.

use super::{
    Placer,
    bins::BINS,
    slot::{FIRST_IN_BIN, HEADER, Index, LIVE, NONE, Slot},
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
    free_spans: u64,
}

impl Placer {
    pub(crate) fn validate(&self, slots: &[Slot]) -> Checked {
        let census = self.check_regions(slots)?;
        ensure(
            census.reserved == self.reserved,
            "the reserved bytes are miscounted",
        )?;
        ensure(census.used == self.used, "the used bytes are miscounted")?;
        ensure(
            census.live_blocks == u64::from(self.live_blocks),
            "the live blocks are miscounted",
        )?;
        ensure(
            self.check_bins(slots)? == census.free_spans,
            "a free span is in no bin",
        )?;
        let records = census.regions + census.live_blocks + census.free_spans;
        ensure(
            records + self.count_spares(slots)? == u64::from(self.spares.highest),
            "a slot is lost, or is both spare and in use",
        )?;
        ensure(
            self.newest == NONE || slots.first().is_some_and(|scratch| scratch.size == 0),
            "the scratch slot has a size",
        )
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
            ensure(header.back >= HEADER, "a region has no header")?;
            census.regions += 1;
            ensure(
                census.regions <= u64::from(self.spares.highest),
                "the list of regions loops",
            )?;
            census.reserved = census.reserved.wrapping_add(header.size);
            self.check_spans(slots, index, &mut census)?;
            index = header.back & !HEADER;
        }
        Ok(census)
    }

    /// Walks one region's ring. It ends, since addresses must rise at each step.
    fn check_spans(&self, slots: &[Slot], region: Index, census: &mut Census) -> Checked {
        let header = self.record(slots, region)?;
        let (mut below, mut lower, mut address) = (region, header, header.start);
        loop {
            let index = lower.above;
            let span = self.record(slots, index)?;
            ensure(span.below == below, "neighbours do not link to each other")?;
            if index == region {
                return ensure(address == header.end(), "spans do not fill their region");
            }
            ensure(span.start == address, "spans leave a gap or overlap")?;
            ensure(span.end() > span.start, "a span is empty or wraps around")?;
            ensure(
                (span.start | span.size) & self.mask == 0,
                "a span is off the granule",
            )?;
            if span.is_free() {
                ensure(!lower.is_free(), "free neighbours are not merged")?;
                census.free_spans += 1;
            } else {
                ensure(span.back == LIVE, "a span is neither free nor live")?;
                census.live_blocks += 1;
                census.used = census.used.wrapping_add(span.size);
            }
            (below, lower, address) = (index, span, span.end());
        }
    }

    /// Counts the spans in the bins. Each list ends, since a loop would break a back link.
    fn check_bins(&self, slots: &[Slot]) -> Checked<u64> {
        let mut spans = 0;
        for bin in 0..BINS {
            let (mut back, mut index) = (FIRST_IN_BIN | bin as u32, self.bins.first(bin));
            while index != NONE {
                let span = self.record(slots, index)?;
                ensure(span.back == back, "a bin's spans do not link to each other")?;
                ensure(
                    self.record(slots, span.below)?.above == index,
                    "a bin holds a span of no region",
                )?;
                ensure(
                    self.bin_for(span.size, span.above) == bin,
                    "a span is in the wrong bin",
                )?;
                spans += 1;
                (back, index) = (index, span.forward);
            }
        }
        ensure(
            self.bins.bitmaps_agree(),
            "the bitmaps disagree with the bins",
        )?;
        Ok(spans)
    }

    fn count_spares(&self, slots: &[Slot]) -> Checked<u64> {
        let (mut spares, mut index) = (0, self.spares.top);
        while index != NONE {
            let slot = self.record(slots, index)?;
            ensure(slot.back == NONE, "a spare slot holds a record")?;
            spares += 1;
            ensure(
                spares <= u64::from(self.spares.highest),
                "the list of spare slots loops",
            )?;
            index = slot.forward;
        }
        Ok(spares)
    }
}
