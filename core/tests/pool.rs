//! The pool's promises, one small case each.

use hetmem_core::pool::{Block, Pool, PoolError, Slot, slots_needed};

const MIB: u64 = 1 << 20;

fn slots(blocks: usize) -> Vec<Slot> {
    vec![Slot::EMPTY; slots_needed(blocks, 2)]
}

fn pool_over(slots: &mut [Slot], granule: u64, range: std::ops::Range<u64>) -> Pool<'_> {
    let mut pool = Pool::new(slots, granule).unwrap();
    pool.add_region(range).unwrap();
    pool
}

#[test]
fn records_are_small() {
    assert!(size_of::<Slot>() <= 32 && size_of::<Block>() <= 24);
}

#[test]
fn a_pool_shows_its_figures_and_not_its_records() {
    let mut slots = [Slot::EMPTY; 4];
    let pool = pool_over(&mut slots, 16, 0..64);
    let shown = format!("Pool {{ granule: 16, slots: 4, stats: {:?} }}", pool.stats());
    assert_eq!(format!("{pool:?}"), shown);
}

#[test]
fn alignment_is_absolute() {
    let mut slots = slots(16);
    let mut pool = pool_over(&mut slots, 16, 0x1010..0x1_0000);
    for _ in 0..16 {
        let start = pool.alloc_aligned(2048, 64).unwrap().start();
        assert!(start.is_multiple_of(64) && start >= 0x1040);
    }
    assert_eq!(pool.alloc(48).unwrap().start(), 0x1010, "the padding stays free");
    for align in [0, 48] {
        let error = Some(PoolError::BadAlignment { align });
        assert_eq!(pool.alloc_aligned(2048, align).err(), error);
        assert_eq!(Pool::new(&mut [], align).err(), error);
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn huge_sizes_fit_or_are_refused() {
    let mut slots = slots(2);
    let mut pool = pool_over(&mut slots, 4, 0..16 << 30);
    let tensor = pool.alloc(69 * 31_527_848 * 4).unwrap();
    assert_eq!(tensor.range().end - 4, 8_701_686_044);
    let free = pool.stats().free;
    for requested in [u64::MAX, u64::MAX - 3, 1 << 63] {
        let error = Err(PoolError::OutOfBytes { requested, free });
        assert_eq!(pool.alloc(requested), error);
        assert_eq!(pool.alloc_aligned(requested, 1 << 63), error);
    }
}

#[test]
#[cfg(target_pointer_width = "32")]
fn sizes_fit_in_a_word_and_addresses_need_not() {
    const LIMIT: u64 = 1 << 32;
    let too_large = Some(PoolError::TooLarge { bytes: LIMIT });
    assert_eq!(Pool::new(&mut [], LIMIT).err(), too_large);
    let mut slots = slots(2);
    let base = (7 << 48) - MIB;
    let mut pool = pool_over(&mut slots, 4, base..base + LIMIT - 4);
    assert_eq!(pool.add_region(0..LIMIT).err(), too_large);
    assert_eq!(pool.alloc_aligned(4, LIMIT).err(), too_large);
    pool.add_region(0..LIMIT - 4).unwrap();
    for size in [LIMIT - 3, LIMIT, LIMIT + 4] {
        assert!(matches!(pool.alloc(size), Err(PoolError::Fragmented { .. })));
    }
    assert_eq!(pool.alloc_aligned(LIMIT / 2, LIMIT / 2).unwrap().start(), 0);
    assert_eq!(pool.alloc(LIMIT - 4).unwrap().range(), base..base + LIMIT - 4);
    assert_eq!((pool.stats().used, pool.validate()), (LIMIT / 2 * 3 - 4, Ok(())));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn the_whole_address_space_is_one_region() {
    let mut slots = slots(3);
    let mut pool = pool_over(&mut slots, 1, 0..u64::MAX);
    let all = pool.alloc(u64::MAX).unwrap();
    pool.free(all).unwrap();
    let most = pool.alloc(u64::MAX - 1).unwrap();
    assert_eq!(pool.alloc(1).unwrap().range(), u64::MAX - 1..u64::MAX);
    pool.free(most).unwrap();
    assert_eq!(pool.alloc(1).unwrap().start(), 0);
    assert_eq!(pool.alloc_aligned(1 << 62, 1 << 63).unwrap().start(), 1 << 63);
    assert_eq!(pool.validate(), Ok(()));
}

#[test]
fn a_block_that_fits_is_granted() {
    let mut slots = slots(4000);
    let mut pool = pool_over(&mut slots, 256, 0..1_000_192);
    let all = pool.alloc(1_000_192).unwrap();
    pool.free(all).unwrap();
    let first = pool.alloc(66_048).unwrap();
    (0..pool.stats().free / 256).for_each(|_| _ = pool.alloc(256).unwrap());
    assert_eq!(pool.stats().free, 0);
    pool.free(first).unwrap();
    assert_eq!(pool.alloc(66_048).unwrap().range(), first.range());
}

#[test]
fn a_span_behind_smaller_ones_of_its_bin_is_found() {
    let mut slots = slots(8);
    let mut pool = pool_over(&mut slots, 1, 0..MIB);
    let holes =
        [1100, 1030, 1040, 1050].map(|size| [size, size].map(|size| pool.alloc(size).unwrap())[0]);
    let _rest = pool.alloc(pool.stats().largest).unwrap();
    holes.into_iter().for_each(|hole| pool.free(hole).unwrap());
    assert_eq!(pool.stats().largest, 1100);
    assert_eq!(pool.alloc(1100).unwrap().range(), holes[0].range());
}

#[test]
fn with_no_slot_to_cut_the_gap_an_exact_fit_is_found() {
    let mut slots = [Slot::EMPTY; 7];
    let mut pool = pool_over(&mut slots, 1, 0..MIB);
    let blocks = [1030, 1030, 1100, 1100].map(|size| pool.alloc(size).unwrap());
    pool.free(blocks[2]).unwrap();
    pool.free(blocks[0]).unwrap();
    assert_eq!(pool.alloc(1101), Err(PoolError::OutOfSlots { slots: 7 }));
    assert_eq!(pool.alloc(1100).unwrap().range(), blocks[2].range());
}

#[test]
fn a_new_region_serves_an_aligned_request_past_any_number_of_near_misses() {
    for region in [MIB..MIB + 4096, MIB + 256..MIB + 8192] {
        let mut slots = slots(200);
        let mut pool = pool_over(&mut slots, 256, 256..256 + 100 * 4096);
        let blocks: Vec<_> = (0..100).map(|_| pool.alloc(4096).unwrap()).collect();
        blocks.iter().step_by(2).for_each(|&block| pool.free(block).unwrap());
        assert!(pool.alloc_aligned(4096, 4096).is_err());
        pool.add_region(region.clone()).unwrap();
        assert_eq!(pool.alloc_aligned(4096, 4096).unwrap().range().end, region.end);
    }
}

#[test]
fn fragmentation_is_told_from_exhaustion() {
    let mut slots = slots(64);
    let mut pool = pool_over(&mut slots, 256, 0..64 * MIB);
    let blocks: Vec<_> = (0..64).map(|_| pool.alloc(MIB).unwrap()).collect();
    assert_eq!(pool.alloc(1).unwrap_err().to_string(), "out of bytes: 1 B requested, 0 B free");
    blocks.iter().step_by(2).for_each(|&block| pool.free(block).unwrap());
    assert_eq!(
        pool.alloc(2 * MIB).unwrap_err().to_string(),
        "fragmented: 2097152 B requested, 33554432 B free, largest block 1048576 B"
    );
    blocks[1..].iter().step_by(2).for_each(|&block| pool.free(block).unwrap());
    assert!(pool.alloc(64 * MIB).is_ok());
}

#[test]
fn empty_blocks_take_nothing() {
    let mut pool = Pool::new(&mut [], 256).unwrap();
    assert_eq!(pool.alloc_aligned(0, 4096), Ok(Block::EMPTY));
    assert_eq!(pool.free(Block::EMPTY), Ok(()));
    assert_eq!(pool.alloc(1), Err(PoolError::OutOfBytes { requested: 1, free: 0 }));
    assert_eq!((pool.stats(), pool.validate()), (Default::default(), Ok(())));
}

#[test]
fn a_stale_block_does_not_free_its_successor() {
    let mut slots = slots(1);
    let mut pool = pool_over(&mut slots, 256, 0..MIB);
    let stale = pool.alloc(256).unwrap();
    pool.free(stale).unwrap();
    for _ in 0..70_000 {
        let successor = pool.alloc(256).unwrap();
        assert_eq!(successor.range(), stale.range());
        assert_eq!(pool.free(stale), Err(PoolError::StaleBlock { start: 0 }));
        pool.free(successor).unwrap();
    }
}

#[test]
fn handles_of_another_pool_are_refused() {
    let (mut ours, mut theirs) = (slots(1), slots(1));
    let mut pool = pool_over(&mut ours, 256, 0..MIB);
    let mut other = Pool::new(&mut theirs, 256).unwrap();
    let region = other.add_region(MIB..2 * MIB).unwrap();
    let (_kept, foreign) = (pool.alloc(256).unwrap(), other.alloc(256).unwrap());
    assert_eq!(pool.free(foreign), Err(PoolError::StaleBlock { start: MIB }));
    assert_eq!(pool.release_region(region), Err(PoolError::StaleRegion { start: MIB }));
}

#[test]
fn adjacent_regions_stay_apart() {
    let mut slots = slots(1);
    let mut pool = pool_over(&mut slots, 256, 1..4097);
    assert_eq!(pool.add_region(3840..8192), Err(PoolError::Overlap { start: 256, end: 4096 }));
    assert_eq!(pool.add_region(4097..4352), Err(PoolError::EmptyRegion { start: 4097, end: 4352 }));
    pool.add_region(4096..8192).unwrap();
    assert_eq!((pool.stats().free, pool.stats().largest), (7936, 4096));
    assert!(matches!(pool.alloc(4097), Err(PoolError::Fragmented { .. })));
}

#[test]
fn slots_needed_is_exactly_enough() {
    let needed = slots_needed(10, 1);
    for count in 0..=needed {
        let mut slots = vec![Slot::EMPTY; count];
        let mut pool = Pool::new(&mut slots, 1).unwrap();
        // Every block has padding before it, and the gap follows the last.
        let outcome = pool
            .add_region(1..MIB)
            .and_then(|_| (0..10).try_for_each(|_| pool.alloc_aligned(1, 2).map(drop)));
        let expected =
            if count < needed { Err(PoolError::OutOfSlots { slots: count }) } else { Ok(()) };
        assert_eq!((outcome, pool.validate()), (expected, Ok(())));
    }
}
