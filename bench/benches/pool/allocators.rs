//! The pool and its peers behind one trait, each on its fastest path.
#![allow(unsafe_code)]

use std::{alloc::Layout, hint::black_box, ptr::NonNull};

use hetmem::{Block, Pool, Slot, pool::slots_needed};
use memmap2::{MmapMut, MmapOptions};

use crate::workload::{GRANULE, Step, Workload};

/// Replays a workload in an allocator that it owns, and says whether every block found room.
/// After a failure it is spent.
pub type Replay<'a> = Box<dyn FnMut() -> bool + 'a>;

pub struct Contender {
    pub name: &'static str,
    /// Sets up an arena of so many granules, unless the allocator or the system cannot.
    pub prepare: for<'a> fn(&'a Workload, u64) -> Option<Replay<'a>>,
}

pub const CONTENDERS: [Contender; 5] = [
    Contender { name: "hetmem", prepare: prepare_pool },
    Contender { name: "xalloc", prepare: prepare::<Xalloc> },
    Contender { name: "offset-allocator", prepare: prepare::<Offset> },
    Contender { name: "rlsf", prepare: prepare::<Rlsf> },
    Contender { name: "talc", prepare: prepare::<Talc> },
];

trait Allocator {
    type Handle;

    fn alloc(&mut self, granules: u64) -> Option<Self::Handle>;

    /// # Safety
    /// `handle` is a live allocation of this allocator, of `granules` granules.
    unsafe fn free(&mut self, handle: Self::Handle, granules: u64);
}

trait Peer: Allocator + Sized + 'static {
    fn new(granules: u64, blocks: usize) -> Option<Self>;
}

fn handles<H>(workload: &Workload) -> Vec<Option<H>> {
    (0..workload.peak_blocks()).map(|_| None).collect()
}

#[inline(never)]
fn replay<A: Allocator>(
    allocator: &mut A,
    handles: &mut [Option<A::Handle>],
    steps: &[Step],
) -> bool {
    for step in steps {
        let handle = &mut handles[step.handle as usize];
        if step.allocates {
            let Some(new) = allocator.alloc(step.granules) else {
                return false;
            };
            *handle = Some(new);
        } else if let Some(old) = handle.take() {
            // SAFETY: `handles` holds only this allocator's live blocks, and a `Workload` frees
            // each with the size that it was allocated with.
            unsafe { allocator.free(old, step.granules) };
        }
    }
    true
}

fn replayer<'a, A: Allocator + 'a>(mut allocator: A, workload: &'a Workload) -> Replay<'a> {
    let mut handles = handles(workload);
    let mut sound = true;
    Box::new(move || {
        sound = sound && replay(black_box(&mut allocator), &mut handles, workload.steps());
        sound
    })
}

fn prepare<A: Peer>(workload: &Workload, granules: u64) -> Option<Replay<'_>> {
    Some(replayer(A::new(granules, workload.peak_blocks())?, workload))
}

/// The pool borrows its slots, so it is set up anew for each replay, on its own clock.
fn prepare_pool(workload: &Workload, granules: u64) -> Option<Replay<'_>> {
    let bytes = granules.checked_mul(GRANULE)?;
    let mut slots = vec![Slot::EMPTY; slots_needed(workload.peak_blocks(), 1)];
    let mut handles = handles(workload);
    Some(Box::new(move || {
        let mut pool = Pool::new(&mut slots, GRANULE).expect("the granule is a power of two");
        pool.add_region(0..bytes).is_ok()
            && replay(black_box(&mut pool), &mut handles, workload.steps())
    }))
}

impl Allocator for Pool<'_> {
    type Handle = Block;

    fn alloc(&mut self, granules: u64) -> Option<Block> {
        Pool::alloc(self, granules * GRANULE).ok()
    }

    unsafe fn free(&mut self, block: Block, _: u64) {
        assert!(Pool::free(self, block).is_ok());
    }
}

struct Xalloc(xalloc::SysTlsf<u64>);

impl Peer for Xalloc {
    fn new(granules: u64, _: usize) -> Option<Self> {
        Some(Self(xalloc::SysTlsf::new(granules)))
    }
}

impl Allocator for Xalloc {
    type Handle = (xalloc::SysTlsfRegion, u64);

    fn alloc(&mut self, granules: u64) -> Option<Self::Handle> {
        self.0.alloc(granules)
    }

    unsafe fn free(&mut self, (region, _): Self::Handle, _: u64) {
        // SAFETY: the caller promises that the region is this allocator's.
        unsafe { self.0.dealloc_unchecked(region) }
    }
}

struct Offset(offset_allocator::Allocator);

impl Peer for Offset {
    fn new(granules: u64, blocks: usize) -> Option<Self> {
        let nodes = slots_needed(blocks, 1).try_into().ok()?;
        Some(Self(offset_allocator::Allocator::with_max_allocs(granules.try_into().ok()?, nodes)))
    }
}

impl Allocator for Offset {
    type Handle = offset_allocator::Allocation;

    fn alloc(&mut self, granules: u64) -> Option<Self::Handle> {
        // No block is larger than the arena, whose size fits.
        self.0.allocate(granules as u32)
    }

    unsafe fn free(&mut self, allocation: Self::Handle, _: u64) {
        self.0.free(allocation);
    }
}

/// The heap allocators are asked only for this alignment, which spares them any padding.
const WORD: usize = align_of::<usize>();

/// Address space for an allocator that writes into its arena. Only touched pages take memory.
fn reserve(granules: u64) -> Option<MmapMut> {
    let bytes = granules.checked_mul(GRANULE)?.try_into().ok()?;
    MmapOptions::new().len(bytes).no_reserve_swap().map_anon().ok()
}

fn layout(granules: u64) -> Layout {
    // SAFETY: `WORD` is a power of two, and no block is larger than the arena, which was mapped.
    unsafe { Layout::from_size_align_unchecked((granules * GRANULE) as usize, WORD) }
}

struct Rlsf {
    heap: Box<rlsf::Tlsf<'static, u64, u32, 40, 32>>,
    _arena: MmapMut,
}

impl Peer for Rlsf {
    fn new(granules: u64, _: usize) -> Option<Self> {
        let mut arena = reserve(granules)?;
        let mut heap = Box::new(rlsf::Tlsf::new());
        // SAFETY: the mapping is writable, is used for nothing else, and outlives the heap.
        unsafe { heap.insert_free_block_ptr(NonNull::from(&mut arena[..])) };
        Some(Self { heap, _arena: arena })
    }
}

impl Allocator for Rlsf {
    type Handle = NonNull<u8>;

    fn alloc(&mut self, granules: u64) -> Option<Self::Handle> {
        self.heap.allocate(layout(granules))
    }

    unsafe fn free(&mut self, pointer: Self::Handle, _: u64) {
        // SAFETY: the caller promises a live block of this heap, and all are aligned to `WORD`.
        unsafe { self.heap.deallocate(pointer, WORD) }
    }
}

struct Talc {
    heap: talc::base::Talc<talc::source::Manual, talc::DefaultBinning>,
    _arena: MmapMut,
}

impl Peer for Talc {
    fn new(granules: u64, _: usize) -> Option<Self> {
        let mut arena = reserve(granules)?;
        let mut heap = talc::base::Talc::new(talc::source::Manual);
        // SAFETY: the mapping is writable, is used for nothing else, and outlives the heap.
        unsafe { heap.claim(arena.as_mut_ptr(), arena.len()) };
        Some(Self { heap, _arena: arena })
    }
}

impl Allocator for Talc {
    type Handle = NonNull<u8>;

    fn alloc(&mut self, granules: u64) -> Option<Self::Handle> {
        // SAFETY: a `Workload` has no block of size zero.
        unsafe { self.heap.allocate(layout(granules)) }
    }

    unsafe fn free(&mut self, pointer: Self::Handle, granules: u64) {
        // SAFETY: the caller promises a live block of this heap, and its size.
        unsafe { self.heap.deallocate(pointer.as_ptr(), layout(granules)) }
    }
}
