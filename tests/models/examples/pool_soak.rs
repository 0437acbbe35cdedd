//! Makes 10⁸ checked calls on one pool, and fails if the process has grown by the end.
//!
//! `cargo run --release -p hetmem-models --no-default-features --example pool_soak [CALLS]`

use std::ops::Range;
use std::time::Instant;

use fastrand::Rng;
use hetmem_core::pool::{Block, Pool, PoolError, Region, Slot, slots_needed};

const GRANULE: u64 = 256;
const REGION: u64 = 8 << 20;
const REGIONS: usize = 8;
const BLOCKS: usize = 4096;
/// The calls between two checks of every record, which are also when a region comes or goes.
const ROUND: u64 = 100_000;

struct Soak<'a> {
    pool: Pool<'a>,
    rng: Rng,
    regions: [Option<Region>; REGIONS],
    live: Vec<Block>,
    stale: Option<Block>,
    /// A bit for each granule that is in a live block.
    taken: Vec<u64>,
    used: u64,
    calls: u64,
    granted: u64,
    refused: u64,
}

impl Soak<'_> {
    /// Drifts to a new number of blocks, so that the pool is by turns full, ragged and nearly empty.
    fn round(&mut self) {
        self.toggle_region();
        let (wanted, end) = (self.rng.usize(1..BLOCKS), self.calls + ROUND);
        let reserved = self.regions.iter().flatten().count() as u64 * REGION;
        while self.calls < end {
            let odds = if self.live.len() < wanted { 20 } else { 12 };
            match (self.rng.u8(..33), self.stale) {
                (32, Some(block)) => {
                    let error = PoolError::StaleBlock { start: block.start() };
                    assert_eq!(self.pool.free(block), Err(error));
                    self.calls += 1;
                }
                (roll, _) if roll < odds && self.live.len() < BLOCKS => self.alloc(),
                _ if self.live.is_empty() => {}
                _ => {
                    let position = self.rng.usize(..self.live.len());
                    self.free(position);
                }
            }
            let stats = self.pool.stats();
            assert_eq!((stats.used, stats.free), (self.used, reserved - self.used));
            assert_eq!((stats.reserved, stats.live_blocks), (reserved, self.live.len()));
        }
        assert_eq!(self.pool.validate(), Ok(()));
    }

    fn alloc(&mut self) {
        let most = 1 << self.rng.u32(6..19);
        let size = self.rng.u64(1..=most);
        let align = if self.rng.u8(..4) == 0 { 1 << self.rng.u32(..17) } else { 1 };
        self.calls += 1;
        match self.pool.alloc_aligned(size, align) {
            Ok(block) => {
                assert_eq!(block.size(), size.next_multiple_of(GRANULE));
                assert_eq!(block.start() % align.max(GRANULE), 0);
                let region = self.regions[(block.start() / REGION) as usize].unwrap();
                assert!(block.range().end <= region.range().end);
                self.flip(block.range(), false);
                self.live.push(block);
                self.used += block.size();
                self.granted += 1;
            }
            Err(PoolError::OutOfBytes { .. } | PoolError::Fragmented { .. }) => {
                assert!(size + align.saturating_sub(GRANULE) > self.pool.stats().largest);
                self.refused += 1;
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn free(&mut self, position: usize) {
        let block = self.live.swap_remove(position);
        assert_eq!(self.pool.free(block), Ok(()));
        self.flip(block.range(), true);
        self.stale = Some(block);
        self.used -= block.size();
        self.calls += 1;
    }

    fn toggle_region(&mut self) {
        let index = self.rng.usize(..REGIONS);
        let range = index as u64 * REGION..(index as u64 + 1) * REGION;
        self.calls += 1;
        let Some(region) = self.regions[index].take() else {
            self.regions[index] = Some(self.pool.add_region(range).unwrap());
            return;
        };
        for position in (0..self.live.len()).rev() {
            if range.contains(&self.live[position].start()) {
                self.free(position);
            }
        }
        assert_eq!(self.pool.release_region(region), Ok(()));
    }

    /// Flips the bits of a block, which must all be as `taken` says.
    fn flip(&mut self, bytes: Range<u64>, taken: bool) {
        let (mut at, end) = (bytes.start / GRANULE, bytes.end / GRANULE);
        while at < end {
            let count = (64 - at % 64).min(end - at);
            let mask = u64::MAX >> (64 - count) << (at % 64);
            let word = &mut self.taken[(at / 64) as usize];
            assert_eq!(*word & mask, if taken { mask } else { 0 }, "{bytes:?} overlaps a block");
            *word ^= mask;
            at += count;
        }
    }
}

/// The resident size of the heap and the stack, where the system says it as Linux does.
fn resident_kib() -> Option<u64> {
    hetmem_models::process_status("RssAnon")
}

fn main() {
    let calls = std::env::args()
        .nth(1)
        .map_or(100_000_000, |calls| calls.parse().expect("the argument is a number of calls"));
    let mut slots = vec![Slot::EMPTY; slots_needed(BLOCKS, REGIONS)];
    let mut soak = Soak {
        pool: Pool::new(&mut slots, GRANULE).unwrap(),
        rng: Rng::with_seed(1),
        regions: [None; REGIONS],
        live: vec![Block::EMPTY; BLOCKS],
        stale: None,
        taken: vec![u64::MAX; REGIONS * (REGION / GRANULE / 64) as usize],
        used: 0,
        calls: 0,
        granted: 0,
        refused: 0,
    };
    // The checker's own tables have been written, so they are resident from the start.
    std::hint::black_box(&mut soak);
    soak.live.clear();
    soak.taken.fill(0);

    let (start, before) = (Instant::now(), resident_kib());
    while soak.calls < calls {
        soak.round();
    }
    let (seconds, after) = (start.elapsed().as_secs_f64(), resident_kib());
    let Soak { calls, granted, refused, .. } = soak;
    println!("{calls} calls in {seconds:.1} s: {granted} blocks granted, {refused} refused");
    match before.zip(after) {
        Some((before, after)) => {
            println!("resident: {before} KiB at the start, {after} KiB at the end");
            assert!(after <= before + 64, "the process has grown");
        }
        None => println!("resident: not known on this system"),
    }
}
