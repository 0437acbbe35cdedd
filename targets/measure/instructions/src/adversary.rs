//! Fragments an allocator, and keeps the worst count for each kind of call.
//!
//! A round fills an arena and frees every other block, so that each live block lies between two
//! holes. It first makes requests and takes them back, which reorders the holes without merging
//! them, and then replaces live blocks at random. Fewer blocks get more rounds.

use core::alloc::Layout;
use core::mem::MaybeUninit;

use fastrand::Rng;
use heapless::Vec;
use hetmem::{Slot, pool::slots_needed};

use crate::MOST_LIVE;
use crate::allocators::{Allocator, GRANULE, Instance, ORDINARY};

/// The alignment of over-aligned requests: a large cache line.
pub const OVER_ALIGNED: usize = 64;
/// Requests in each half of the rounds together, for each mix of sizes and each arena.
const REQUESTS: usize = 2000;
/// How many requests are held at once before they are taken back.
const HELD: usize = 4;
/// What a roomy arena has beyond its blocks. A tight one has nothing.
const ROOM: usize = 1 << 20;

/// Sizes in granules.
const MIXES: [fn(&mut Rng) -> usize; 3] = [
    // Holes that padding makes too small.
    |rng| rng.usize(1..=3),
    // Holes that share one of the pool's bins with the request, and often just miss.
    |rng| rng.usize(16..20),
    // Many bins, in several words of a bitmap.
    |rng| {
        let bits = rng.u32(..=9);
        rng.usize(1..=1 << bits)
    },
];

#[repr(align(4096))]
struct Arena([MaybeUninit<u8>; 24 << 20]);

/// The most instructions that each kind of call took.
#[derive(Clone, Copy, Default)]
pub struct Worst {
    pub allocate: u32,
    pub allocate_aligned: u32,
    pub refuse: u32,
    pub refuse_aligned: u32,
    pub free: u32,
}

/// The worst cases with `live` blocks.
#[inline(never)]
pub fn attack<A: Allocator>(live: usize) -> Worst {
    let mut arena = Arena([const { MaybeUninit::uninit() }; _]);
    let mut slots = [Slot::EMPTY; slots_needed(2 * MOST_LIVE, 1)];
    let mut worst = Worst::default();
    let rounds = REQUESTS.div_ceil(live);
    for (mix, room) in MIXES.into_iter().flat_map(|mix| [(mix, 0), (mix, ROOM)]) {
        for seed in 0..rounds {
            let rng = Rng::with_seed(seed as u64);
            let mut preview = rng.clone();
            let filled: usize =
                (0..2 * live).map(|_| mix(&mut preview) * GRANULE + A::OVERHEAD).sum();
            let arena = &mut arena.0[..filled + A::OVERHEAD + room];
            let bounds = arena.as_ptr_range();
            let allocator = A::over(arena, &mut slots[..slots_needed(2 * live, 1)]);
            let mut round = Round { allocator, rng, mix, worst: &mut worst };
            round.play(live, REQUESTS / rounds, bounds.start.addr(), bounds.end.addr());
        }
    }
    worst
}

struct Live<I: Instance> {
    block: I::Block,
    size: usize,
}

impl<I: Instance> Live<I> {
    fn start(&self) -> usize {
        I::address(&self.block)
    }
}

struct Round<'a, I> {
    allocator: I,
    rng: Rng,
    mix: fn(&mut Rng) -> usize,
    worst: &'a mut Worst,
}

impl<I: Instance> Round<'_, I> {
    fn play(&mut self, live: usize, requests: usize, start: usize, end: usize) {
        let mut all = Vec::<_, { 2 * MOST_LIVE }>::new();
        all.extend((0..2 * live).filter_map(|_| self.allocate(ORDINARY)));
        all.sort_unstable_by_key(Live::start);
        let mut kept = Vec::<_, MOST_LIVE>::new();
        for (position, block) in all.drain(..).enumerate() {
            match position % 2 {
                0 => kept.extend([block]),
                _ => self.free(block),
            }
        }
        assert_eq!(kept.len(), live, "the arena holds the blocks that it was sized for");

        for _ in 0..requests.div_ceil(HELD) {
            let mut held = [(); HELD].map(|()| self.request());
            self.rng.shuffle(&mut held);
            held.into_iter().flatten().for_each(|block| self.free(block));
        }
        for _ in 0..requests {
            let position = self.rng.usize(..live);
            if let Some(block) = self.request() {
                self.free(core::mem::replace(&mut kept[position], block));
            }
        }

        kept.sort_unstable_by_key(Live::start);
        let mut floor = start;
        for block in kept.drain(..) {
            assert!(block.start() >= floor, "blocks overlap");
            floor = block.start() + block.size;
            self.free(block);
        }
        assert!(floor <= end, "a block lies beyond the arena");
        let most = Layout::from_size_align((end - start) / 8 * 7, ORDINARY).unwrap();
        assert!(self.allocator.allocate(most).0.is_some(), "the holes did not merge");
    }

    fn request(&mut self) -> Option<Live<I>> {
        let align = if self.rng.bool() { ORDINARY } else { OVER_ALIGNED };
        self.allocate(align)
    }

    fn allocate(&mut self, align: usize) -> Option<Live<I>> {
        let size = (self.mix)(&mut self.rng) * GRANULE;
        let (block, spent) = self.allocator.allocate(Layout::from_size_align(size, align).unwrap());
        let worst = match (&block, align) {
            (Some(_), ORDINARY) => &mut self.worst.allocate,
            (Some(_), _) => &mut self.worst.allocate_aligned,
            (None, ORDINARY) => &mut self.worst.refuse,
            (None, _) => &mut self.worst.refuse_aligned,
        };
        *worst = spent.max(*worst);
        let live = Live { block: block?, size };
        assert!(live.start().is_multiple_of(align), "a block is misaligned");
        Some(live)
    }

    fn free(&mut self, live: Live<I>) {
        self.worst.free = self.worst.free.max(self.allocator.free(live.block));
    }
}
