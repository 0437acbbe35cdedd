//! Calls on a pool, compared at each step with a plain map of ranges.

mod ranges;
#[cfg(test)]
mod tests;

use std::ops::Range;

use hetmem_core::pool::{Block, Pool, PoolError, PoolStats, Region, Slot, slots_needed};
use ranges::Ranges;

use crate::Dice;

const MAX_BLOCKS: usize = 60;
const MAX_REGIONS: usize = 5;
/// How many of the latest stale handles of each kind are tried.
const REMEMBERED: usize = 20;

/// Panics unless blocks are aligned and apart, the figures are exact, stale handles are refused,
/// and each refusal has the cause that it names and changes nothing.
pub fn check(bytes: &[u8]) {
    run(&mut Dice::new(bytes));
}

/// Returns how many blocks were granted.
fn run(dice: &mut Dice<'_>) -> usize {
    let enough = slots_needed(MAX_BLOCKS + 1, MAX_REGIONS);
    // The slots are reused, so each pool starts on the records of the one before.
    let mut slots = vec![Slot::EMPTY; enough];
    let mut granted = 0;
    while !dice.is_spent() {
        let setting = Setting::new(dice);
        let count = if dice.one_in(3) { dice.below(24) } else { enough };
        let mut trial = Trial::new(setting, &mut slots[..count]);
        while !dice.is_spent() && trial.step(dice) {
            trial.compare();
        }
        if dice.is_spent() {
            trial.empty();
        }
        granted += trial.granted;
    }
    granted
}

/// The scale of one pool's addresses and sizes.
#[derive(Clone, Copy, Debug)]
struct Setting {
    granule: u64,
    base: u64,
    /// Most regions lie within 2 to the power of this many bytes above `base`.
    span_bits: u32,
}

impl Setting {
    fn new(dice: &mut Dice<'_>) -> Self {
        let granule_bits =
            if dice.one_in(8) { dice.within(0..=usize::BITS - 1) } else { dice.pick(&[0, 5, 8]) };
        let span_bits = (granule_bits + dice.pick(&[12, 9, 6, 20, 34, 55, 64])).min(64);
        let top = !(u64::MAX >> (64 - span_bits));
        let base = dice.pick(&[0, 0x2400_0000, top]).min(top);
        Self { granule: 1 << granule_bits, base, span_bits }
    }

    /// A number of up to `span_bits - less` bits.
    fn amount(self, dice: &mut Dice<'_>, less: u32) -> u64 {
        dice.within(0..=u64::MAX >> (64 - self.span_bits + less))
    }
}

/// A number at or beside a power of two, where 2⁶⁴ is zero.
fn extreme(dice: &mut Dice<'_>) -> u64 {
    let power = 1u64.checked_shl(dice.within(0..=79)).unwrap_or(0);
    power.wrapping_add_signed(dice.within(-2..=1))
}

fn fits_word(bytes: u64) -> bool {
    usize::try_from(bytes).is_ok()
}

struct Trial<'a> {
    setting: Setting,
    slots: usize,
    pool: Pool<'a>,
    model: Ranges,
    live: Vec<Block>,
    freed: Vec<Block>,
    regions: Vec<Region>,
    released: Vec<Region>,
    granted: usize,
}

impl<'a> Trial<'a> {
    fn new(setting: Setting, slots: &'a mut [Slot]) -> Self {
        Self {
            setting,
            slots: slots.len(),
            pool: Pool::new(slots, setting.granule).unwrap(),
            model: Ranges::default(),
            live: Vec::new(),
            freed: Vec::new(),
            regions: Vec::new(),
            released: Vec::new(),
            granted: 0,
        }
    }

    /// Makes one call or a few, unless it is time to abandon the pool.
    fn step(&mut self, dice: &mut Dice<'_>) -> bool {
        let may_alloc = self.live.len() < MAX_BLOCKS;
        match dice.below(256) {
            255 => return false,
            0..64 if self.regions.is_empty() => self.add_region(dice),
            0..10 if self.regions.len() < MAX_REGIONS => self.add_region(dice),
            10..18 => self.release_region(dice.below(self.regions.len())),
            18..20 => self.vacate_region(dice.below(self.regions.len())),
            20..28 => self.use_stale_handles(),
            28..34 if may_alloc => self.take_largest(),
            34..42 if may_alloc => {
                let size = if dice.one_in(2) { extreme(dice) } else { self.size(dice) };
                self.alloc(size, extreme(dice));
            }
            42..170 if may_alloc => _ = self.alloc(self.size(dice), self.align(dice)),
            _ if !self.live.is_empty() => self.free(dice.below(self.live.len())),
            _ => {}
        }
        true
    }

    fn compare(&self) {
        assert_eq!(self.pool.validate(), Ok(()));
        let PoolStats { reserved, used, free, largest, live_blocks, .. } = self.pool.stats();
        assert_eq!((reserved, used), (self.model.reserved(), self.model.used()));
        assert_eq!((free, live_blocks), (reserved - used, self.live.len()));
        let widest = self.model.widest_gap();
        assert!(largest <= widest);
        assert!(largest >= widest - widest / 5 || !self.has_slots_for(1, 0));
    }

    /// Whether the documentation promises slots for this many more blocks and regions.
    fn has_slots_for(&self, blocks: usize, regions: usize) -> bool {
        self.slots >= slots_needed(self.live.len() + blocks, self.regions.len() + regions)
    }

    /// Any size, or one within a granule of a gap's.
    fn size(&self, dice: &mut Dice<'_>) -> u64 {
        let Setting { granule, span_bits, .. } = self.setting;
        let gaps = if dice.one_in(4) { self.model.gaps() } else { Vec::new() };
        if gaps.is_empty() {
            let less = dice.within(4..=span_bits - 1);
            return self.setting.amount(dice, less) + 1;
        }
        let Range { start, end } = gaps[dice.below(gaps.len())];
        let offset = dice.pick(&[0, 0, 1, granule, u64::MAX, granule.wrapping_neg()]);
        (end - start).wrapping_add(offset)
    }

    fn align(&self, dice: &mut Dice<'_>) -> u64 {
        if dice.one_in(2) { 1 << dice.within(0..=self.setting.span_bits - 4) } else { 1 }
    }

    /// Returns whether the request was granted.
    fn alloc(&mut self, size: u64, align: u64) -> bool {
        let before = self.pool.stats();
        let outcome =
            if align == 1 { self.pool.alloc(size) } else { self.pool.alloc_aligned(size, align) };
        if !align.is_power_of_two() {
            assert_eq!(outcome, Err(PoolError::BadAlignment { align }));
        } else if !fits_word(align) {
            assert_eq!(outcome, Err(PoolError::TooLarge { bytes: align }));
        } else if size == 0 {
            assert_eq!((outcome, self.pool.free(Block::EMPTY)), (Ok(Block::EMPTY), Ok(())));
        } else {
            match outcome {
                Ok(block) => {
                    self.enter(block, size, align);
                    return true;
                }
                Err(error) => self.judge_refusal(error, size, align, before),
            }
        }
        assert_eq!(self.pool.stats(), before);
        false
    }

    fn enter(&mut self, block: Block, size: u64, align: u64) {
        let Range { start, end } = block.range();
        assert_eq!(Some(block.size()), size.checked_next_multiple_of(self.setting.granule));
        assert_eq!((block.start(), block.size()), (start, end - start));
        assert_eq!(start % align.max(self.setting.granule), 0);
        assert!(self.model.gaps().iter().any(|gap| gap.start <= start && end <= gap.end));
        self.model.blocks.insert(start, end);
        self.live.push(block);
        self.granted += 1;
    }

    fn judge_refusal(&self, error: PoolError, requested: u64, align: u64, before: PoolStats) {
        let (granule, PoolStats { free, largest, .. }) = (self.setting.granule, before);
        if requested > free {
            return assert_eq!(error, PoolError::OutOfBytes { requested, free });
        }
        let rounded = requested.next_multiple_of(granule);
        let padded = u128::from(rounded) + u128::from(align.saturating_sub(granule));
        if let PoolError::OutOfSlots { slots } = error {
            assert!(slots == self.slots && !self.has_slots_for(1, 0));
            let has_room = |gap: &Range<u64>| {
                let start = gap.start.checked_next_multiple_of(align);
                start.is_some_and(|start| gap.end.saturating_sub(start) >= rounded)
            };
            assert!(self.model.gaps().iter().any(has_room), "more slots would not have helped");
        } else {
            assert_eq!(error, PoolError::Fragmented { requested, free, largest });
            assert!(padded > largest.into());
            assert!(u128::from(self.model.widest_gap()) <= padded + padded / 4);
        }
    }

    fn take_largest(&mut self) {
        let largest = self.pool.stats().largest;
        assert!(!self.alloc(largest.wrapping_add(1), 1));
        assert_eq!(self.alloc(largest, 1), largest > 0);
    }

    fn free(&mut self, position: usize) {
        let block = self.live.swap_remove(position);
        assert_eq!(self.pool.free(block), Ok(()));
        self.model.blocks.remove(&block.start());
        self.freed.push(block);
    }

    fn use_stale_handles(&mut self) {
        for &block in self.freed.iter().rev().take(REMEMBERED) {
            let start = block.start();
            assert_eq!(self.pool.free(block), Err(PoolError::StaleBlock { start }));
        }
        for &region in self.released.iter().rev().take(REMEMBERED) {
            let start = region.start();
            assert_eq!(self.pool.release_region(region), Err(PoolError::StaleRegion { start }));
        }
    }

    /// Any range, or one that touches a region or takes the place of a released one.
    fn range(&self, dice: &mut Dice<'_>) -> Range<u64> {
        let len = self.setting.amount(dice, 2);
        let from = |start: u64| start..start.saturating_add(len);
        match (dice.below(8), self.regions.last(), self.released.last()) {
            (3 | 4, Some(neighbour), _) => from(neighbour.range().end),
            (5, Some(neighbour), _) => neighbour.start().saturating_sub(len)..neighbour.start(),
            (6, _, Some(released)) => released.range(),
            (7, ..) => extreme(dice)..extreme(dice),
            _ => from(self.setting.base + self.setting.amount(dice, 0)),
        }
    }

    fn add_region(&mut self, dice: &mut Dice<'_>) {
        let (range, granule, before) = (self.range(dice), self.setting.granule, self.pool.stats());
        let start = range.start.checked_next_multiple_of(granule).unwrap_or(u64::MAX);
        let end = range.end - range.end % granule;
        let overlaps = |from: u64, to: u64| from < end && start < to;
        let is_clear = !self.model.regions.iter().any(|(&from, &to)| overlaps(from, to));
        match self.pool.add_region(range.clone()) {
            Ok(region) => {
                assert!(start < end && is_clear);
                assert_eq!(region.range(), start..end);
                assert_eq!((region.start(), region.size()), (start, end - start));
                self.model.regions.insert(start, end);
                self.regions.push(region);
                if dice.one_in(2) {
                    self.fill_new_region(start..end, self.align(dice));
                }
                return;
            }
            Err(error) if start >= end => {
                assert_eq!(error, PoolError::EmptyRegion { start: range.start, end: range.end });
            }
            Err(PoolError::Overlap { start: from, end: to }) => {
                assert!(overlaps(from, to) && self.model.regions.get(&from) == Some(&to));
            }
            Err(PoolError::TooLarge { bytes }) => {
                assert!(bytes == end - start && !fits_word(bytes))
            }
            Err(error) => {
                assert_eq!(error, PoolError::OutOfSlots { slots: self.slots });
                assert!(is_clear && !self.has_slots_for(0, 1));
            }
        }
        assert_eq!(self.pool.stats(), before);
    }

    /// The largest aligned request that a new region can hold must succeed.
    fn fill_new_region(&mut self, Range { start, end }: Range<u64>, align: u64) {
        let first = start.checked_next_multiple_of(align).unwrap_or(end);
        if first < end && fits_word(align) && self.has_slots_for(1, 0) {
            assert!(self.alloc(end - first, align));
            self.free(self.live.len() - 1);
        }
    }

    fn release_region(&mut self, position: usize) {
        let region = self.regions[position];
        let start = region.start();
        if self.model.blocks.range(region.range()).next().is_some() {
            assert_eq!(self.pool.release_region(region), Err(PoolError::RegionInUse { start }));
        } else {
            assert_eq!(self.pool.release_region(region), Ok(()));
            self.model.regions.remove(&start);
            self.released.push(self.regions.remove(position));
        }
    }

    fn vacate_region(&mut self, position: usize) {
        let range = self.regions[position].range();
        while let Some(inside) = self.live.iter().position(|block| range.contains(&block.start())) {
            self.free(inside);
        }
        self.release_region(position);
    }

    fn empty(&mut self) {
        while !self.regions.is_empty() {
            self.vacate_region(0);
            self.compare();
        }
        assert_eq!(self.pool.stats(), PoolStats::default());
    }
}
