//! The pool and rlsf behind one trait, each call with its count of instructions.
#![allow(unsafe_code)]

use core::alloc::Layout;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

use hetmem::{Block, Pool, Slot};

use crate::machine::count;

/// The pool's granule, which is also rlsf's on 32-bit targets.
pub const GRANULE: usize = 16;
/// The most alignment that rlsf gives without padding.
pub const ORDINARY: usize = 8;

pub trait Allocator {
    type In<'a>: Instance;
    /// The bytes of the arena that a block takes beyond its size.
    const OVERHEAD: usize;

    fn over<'a>(arena: &'a mut [MaybeUninit<u8>], slots: &'a mut [Slot]) -> Self::In<'a>;
}

pub trait Instance {
    /// Not `Copy`, so that it is freed only once.
    type Block;

    fn allocate(&mut self, layout: Layout) -> (Option<Self::Block>, u32);
    /// The block is from this instance.
    fn free(&mut self, block: Self::Block) -> u32;
    fn address(block: &Self::Block) -> usize;
}

pub struct Hetmem;

impl Allocator for Hetmem {
    type In<'a> = Pool<'a>;
    const OVERHEAD: usize = 0;

    fn over<'a>(arena: &'a mut [MaybeUninit<u8>], slots: &'a mut [Slot]) -> Pool<'a> {
        let mut pool = Pool::new(slots, GRANULE as u64).unwrap();
        let start = arena.as_ptr().addr() as u64;
        pool.add_region(start..start + arena.len() as u64).unwrap();
        pool
    }
}

impl Instance for Pool<'_> {
    type Block = Block;

    fn allocate(&mut self, layout: Layout) -> (Option<Block>, u32) {
        let (size, align) = (layout.size() as u64, layout.align() as u64);
        let (block, spent) = match layout.align() {
            ORDINARY => count(move || self.alloc(size)),
            _ => count(move || self.alloc_aligned(size, align)),
        };
        (block.ok(), spent)
    }

    fn free(&mut self, block: Block) -> u32 {
        let (freed, spent) = count(move || Pool::free(self, block));
        freed.unwrap();
        spent
    }

    fn address(block: &Block) -> usize {
        block.start() as usize
    }
}

pub struct Rlsf;

/// Blocks of up to 64 MiB, with 16 lists to each power of two.
type Tlsf<'a> = rlsf::Tlsf<'a, u32, u16, 22, 16>;

impl Allocator for Rlsf {
    type In<'a> = Tlsf<'a>;
    const OVERHEAD: usize = GRANULE;

    fn over<'a>(arena: &'a mut [MaybeUninit<u8>], _slots: &'a mut [Slot]) -> Tlsf<'a> {
        let mut tlsf = Tlsf::new();
        tlsf.insert_free_block(arena);
        tlsf
    }
}

pub struct RlsfBlock {
    start: NonNull<u8>,
    align: usize,
}

impl Instance for Tlsf<'_> {
    type Block = RlsfBlock;

    fn allocate(&mut self, layout: Layout) -> (Option<RlsfBlock>, u32) {
        let (start, spent) = count(move || Tlsf::allocate(self, layout));
        (start.map(|start| RlsfBlock { start, align: layout.align() }), spent)
    }

    fn free(&mut self, RlsfBlock { start, align }: RlsfBlock) -> u32 {
        // SAFETY: this instance gave the block out with this alignment, and it is consumed here.
        count(move || unsafe { self.deallocate(start, align) }).1
    }

    fn address(block: &RlsfBlock) -> usize {
        block.start.addr().get()
    }
}
