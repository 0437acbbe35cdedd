//! The smallest backend: one static arena of uncached SRAM.
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::ptr::NonNull;

use hetmem::backend::{Backend, Device, Fault, Heap, Lacks, Place};
use hetmem::{Align, Intent, Sharing};

const BYTES: usize = 4096;

const HEAP: Heap = Heap::new("SRAM", Sharing::Coherent, Align::at_least(32))
    .serving(&[Intent::Plain])
    .fixed(BYTES as u64);

#[repr(align(32))]
struct Arena(UnsafeCell<[u8; BYTES]>);

// SAFETY: the bytes are reached only through the one `Sram`, whose manager orders every access.
unsafe impl Sync for Arena {}

static ARENA: Arena = Arena(UnsafeCell::new([0; BYTES]));

/// SRAM that the core and a DMA engine see alike.
pub struct Sram(());

impl Sram {
    /// # Safety
    ///
    /// The program makes only one, because each would hand out the same arena.
    pub const unsafe fn new() -> Self {
        Self(())
    }
}

// SAFETY: the description is constant, the one region is initialised, static and this value's
// alone, and no work is ever pending.
unsafe impl Backend for Sram {
    fn lacks() -> Lacks {
        Lacks::all()
    }

    fn device(&self) -> Device<'_> {
        Device::new("sram", "on-chip SRAM", BYTES as u64)
    }

    fn heaps(&self) -> &[Heap] {
        &[HEAP]
    }

    unsafe fn allocate(&self, heap: u8, _size: u64) -> Result<Place, Fault> {
        let start = NonNull::from(&ARENA.0).cast::<u8>();
        let address = start.expose_provenance().get() as u64;
        Ok(Place::new(heap, 0).with_host(start).with_address(address))
    }

    unsafe fn release(&self, _region: Place, _size: u64) {}
}
