//! Random calls on a pool, compared at each step with a plain map of ranges.

use std::{collections::BTreeMap, ops::Range};

use fastrand::Rng;
use hetmem_core::pool::{Block, Pool, PoolError, Region, Slot, slots_needed};

/// Regions and live blocks, each as a map from start to end.
#[derive(Default)]
struct Model {
    regions: BTreeMap<u64, u64>,
    blocks: BTreeMap<u64, u64>,
}

fn total(ranges: &BTreeMap<u64, u64>) -> u64 {
    ranges.iter().map(|(start, end)| end - start).sum()
}

impl Model {
    fn gaps(&self) -> Vec<Range<u64>> {
        let mut gaps = Vec::new();
        for (&start, &end) in &self.regions {
            let mut from = start;
            for (&block_start, &block_end) in self.blocks.range(start..end) {
                gaps.push(from..block_start);
                from = block_end;
            }
            gaps.push(from..end);
        }
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    fn free(&self) -> u64 {
        total(&self.regions) - total(&self.blocks)
    }

    fn widest_gap(&self) -> u64 {
        self.gaps().iter().map(|gap| gap.end - gap.start).max().unwrap_or(0)
    }
}

/// The addresses and limits of one run.
#[derive(Clone, Copy)]
struct Setting {
    granule: u64,
    base: u64,
    /// Regions lie within 2 to the power of this many bytes above `base`.
    span_bits: u32,
    slots: usize,
}

const MAX_BLOCKS: usize = 60;
const MAX_REGIONS: usize = 5;
const ENOUGH: usize = slots_needed(MAX_BLOCKS, MAX_REGIONS);

struct Run<'a> {
    setting: Setting,
    rng: Rng,
    pool: Pool<'a>,
    model: Model,
    live: Vec<Block>,
    freed: Vec<Block>,
    regions: Vec<Region>,
    released: Vec<Region>,
    granted: usize,
}

impl Run<'_> {
    fn step(&mut self) {
        match self.rng.u32(..100) {
            0..4 if self.regions.len() < MAX_REGIONS => self.add_region(),
            4..8 if !self.regions.is_empty() => self.release_region(),
            8..12 => self.use_stale_handles(),
            12..15 if self.live.len() < MAX_BLOCKS => self.take_largest(),
            15..60 if self.live.len() < MAX_BLOCKS => {
                let (size, align) = self.request();
                self.alloc(size, align);
            }
            _ if !self.live.is_empty() => self.free(self.rng.clone().usize(..self.live.len())),
            _ => {}
        }
        assert_eq!(self.pool.validate(), Ok(()));
        let stats = self.pool.stats();
        assert_eq!(stats.reserved, total(&self.model.regions));
        assert_eq!(stats.used, total(&self.model.blocks));
        assert_eq!(stats.free, self.model.free());
        assert_eq!(stats.live_blocks, self.live.len());
        let widest = self.model.widest_gap();
        assert!(stats.largest <= widest);
        assert!(stats.largest >= widest - widest / 5 || self.setting.slots < ENOUGH);
    }

    fn request(&mut self) -> (u64, u64) {
        let bits = self.rng.u32(..self.setting.span_bits - 4);
        let align_bits =
            if self.rng.bool() { 0 } else { self.rng.u32(..self.setting.span_bits - 4) };
        (self.rng.u64(1..=1 << bits), 1 << align_bits)
    }

    fn alloc(&mut self, size: u64, align: u64) -> Option<Block> {
        let before = self.pool.stats();
        let rounded = size.next_multiple_of(self.setting.granule);
        let error = match self.pool.alloc_aligned(size, align) {
            Ok(block) => {
                let Range { start, end } = block.range();
                assert_eq!(block.size(), rounded);
                assert_eq!(start % align.max(self.setting.granule), 0);
                assert!(self.model.gaps().iter().any(|gap| gap.start <= start && end <= gap.end));
                self.model.blocks.insert(start, end);
                self.live.push(block);
                self.granted += 1;
                return Some(block);
            }
            Err(error) => error,
        };
        assert_eq!(self.pool.stats(), before);
        match error {
            PoolError::OutOfBytes { requested, free } => {
                assert_eq!((requested, free), (size, self.model.free()));
                assert!(rounded > free);
            }
            PoolError::Fragmented { requested, free, largest } => {
                assert_eq!((requested, free, largest), (size, self.model.free(), before.largest));
                assert!(rounded <= free);
                let padded = rounded + align.saturating_sub(self.setting.granule);
                assert!(padded > largest);
                assert!(self.model.widest_gap() <= padded.saturating_add(padded / 4));
            }
            PoolError::OutOfSlots { slots } => {
                assert!(slots == self.setting.slots && slots < ENOUGH)
            }
            other => panic!("{other}"),
        }
        None
    }

    fn take_largest(&mut self) {
        let largest = self.pool.stats().largest;
        assert!(self.pool.alloc(largest + 1).is_err());
        if largest > 0 {
            assert!(self.alloc(largest, 1).is_some());
        }
    }

    fn free(&mut self, position: usize) {
        let block = self.live.swap_remove(position);
        assert_eq!(self.pool.free(block), Ok(()));
        self.model.blocks.remove(&block.start());
        self.freed.push(block);
    }

    fn use_stale_handles(&mut self) {
        for &block in self.freed.iter().rev().take(20) {
            let start = block.start();
            assert_eq!(self.pool.free(block), Err(PoolError::StaleBlock { start }));
        }
        for &region in &self.released {
            let start = region.start();
            assert_eq!(self.pool.release_region(region), Err(PoolError::StaleRegion { start }));
        }
    }

    fn add_region(&mut self) {
        let Setting { granule, base, span_bits, .. } = self.setting;
        let from = match self.rng.choice(&self.regions) {
            Some(neighbour) if self.rng.bool() => neighbour.range().end,
            _ => base + self.rng.u64(..1 << span_bits),
        };
        let to = from.saturating_add(self.rng.u64(..1 << (span_bits - 2)));
        let start = from.checked_next_multiple_of(granule).unwrap_or(u64::MAX);
        let end = to - to % granule;
        let overlaps = self.model.regions.iter().any(|(&s, &e)| s < end && start < e);
        match self.pool.add_region(from..to) {
            Ok(region) => {
                assert!(start < end && !overlaps);
                assert_eq!(region.range(), start..end);
                self.model.regions.insert(start, end);
                self.regions.push(region);
                self.fill_new_region(start..end);
            }
            Err(PoolError::EmptyRegion { .. }) => assert!(start >= end),
            Err(PoolError::Overlap { .. }) => assert!(overlaps),
            Err(PoolError::OutOfSlots { .. }) => assert!(self.setting.slots < ENOUGH),
            Err(other) => panic!("{other}"),
        }
    }

    /// The largest aligned request that a new region can hold must succeed.
    fn fill_new_region(&mut self, Range { start, end }: Range<u64>) {
        let (_, align) = self.request();
        let first = start.checked_next_multiple_of(align).unwrap_or(end);
        if first < end && self.live.len() < MAX_BLOCKS && self.setting.slots >= ENOUGH {
            assert!(self.alloc(end - first, align).is_some());
            self.free(self.live.len() - 1);
        }
    }

    fn release_region(&mut self) {
        let position = self.rng.usize(..self.regions.len());
        let region = self.regions[position];
        let start = region.start();
        if self.model.blocks.range(region.range()).next().is_some() {
            assert_eq!(self.pool.release_region(region), Err(PoolError::RegionInUse { start }));
        } else {
            assert_eq!(self.pool.release_region(region), Ok(()));
            self.model.regions.remove(&start);
            self.released.push(self.regions.swap_remove(position));
        }
    }
}

fn check(setting: Setting) {
    // The slots are reused, so each pool starts on the records of the one before.
    let mut slots = vec![Slot::EMPTY; setting.slots];
    let mut granted = 0;
    for seed in 0..20 {
        println!("seed {seed}");
        let mut run = Run {
            setting,
            rng: Rng::with_seed(seed),
            pool: Pool::new(&mut slots, setting.granule).unwrap(),
            model: Model::default(),
            live: Vec::new(),
            freed: Vec::new(),
            regions: Vec::new(),
            released: Vec::new(),
            granted: 0,
        };
        (0..2000).for_each(|_| run.step());
        while !run.live.is_empty() {
            run.free(0);
        }
        while !run.regions.is_empty() {
            run.release_region();
        }
        assert_eq!(run.pool.validate(), Ok(()));
        assert_eq!(run.pool.stats(), Default::default());
        granted += run.granted;
    }
    assert!(granted > 5000, "only {granted} requests were granted");
}

#[test]
fn firmware_sized_regions() {
    check(Setting { granule: 32, base: 0x2400_0000, span_bits: 16, slots: ENOUGH });
}

#[test]
fn tiny_regions_at_address_zero() {
    check(Setting { granule: 1, base: 0, span_bits: 9, slots: ENOUGH });
}

#[test]
fn the_largest_regions_by_the_byte() {
    let span_bits = (usize::BITS + 2).min(63);
    check(Setting { granule: 1, base: 0, span_bits, slots: ENOUGH });
}

#[test]
fn the_top_of_the_address_space() {
    check(Setting { granule: 256, base: u64::MAX << 20, span_bits: 20, slots: ENOUGH });
}

#[test]
fn too_few_slots() {
    check(Setting { granule: 64, base: 4096, span_bits: 20, slots: 20 });
}
