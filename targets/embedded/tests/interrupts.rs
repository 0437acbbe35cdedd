//! An interrupt that signals a fence and frees a buffer in the middle of an allocation.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use hetmem_core::{Config, Growable, Lock, Manager, Options, Result};
use hetmem_embedded::cache::NoCache;
use hetmem_embedded::{Dram, Region, Wait};

/// A handler, and after how many critical sections it fires.
type Interrupt = (usize, Box<dyn FnOnce()>);

thread_local! {
    static SECTIONS: Cell<usize> = const { Cell::new(0) };
    static INTERRUPT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

/// Masks interrupts on one core: one that is pending is taken as the section ends.
struct Masking(PhantomData<Cell<()>>);

// SAFETY: the type is not `Sync`, and the handler runs only outside the section.
unsafe impl Lock for Masking {
    const UNLOCKED: Self = Self(PhantomData);

    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        let result = body();
        SECTIONS.set(SECTIONS.get() + 1);
        if let Some((_, handler)) =
            INTERRUPT.with_borrow_mut(|next| next.take_if(|(due, _)| *due == SECTIONS.get()))
        {
            handler();
        }
        result
    }
}

/// A task that waits lets the interrupt in. Nothing may ever spin.
struct Sleep;

impl Wait for Sleep {
    fn until(&self, _done: &dyn Fn() -> bool) {
        INTERRUPT.take().expect("waiting for nothing").1();
    }

    fn pause(&self) {
        panic!("spinning on work that was preempted");
    }
}

/// Allocates from a full memory, with the interrupt after the `nth` critical section, and returns
/// how many there were in all.
fn allocate_interrupted(live: usize, nth: usize) -> Result<usize> {
    let arena = vec![MaybeUninit::uninit(); 64 * (live + 2) + 16].leak();
    // SAFETY: the host's memory is coherent, and has one map of addresses.
    let dram = unsafe { Dram::new([Region::new("RAM", arena)], NoCache, Sleep) };
    let memory: &'static Manager<_, Masking, Growable> =
        Box::leak(Box::new(Manager::new(dram, Config::new())));
    let queue = memory.queue()?;
    let held = (0..live).map(|_| memory.alloc::<u8>(64)).collect::<Result<Vec<_>>>()?;
    let freed_by_interrupt = memory.alloc::<u8>(64)?;
    let fence = memory.alloc::<u8>(64)?.device_overwrite(.., &queue)?.finish()?;

    let handler = move || {
        // SAFETY: the transfer was never started.
        unsafe { memory.backend().signal(fence) };
        drop(freed_by_interrupt);
        memory.request::<u8>(1, Options::plain()).try_now().expect("64 B were just freed");
    };
    SECTIONS.set(0);
    INTERRUPT.set(Some((nth, Box::new(handler))));
    let allocated = memory.alloc::<u8>(64)?;
    let sections = SECTIONS.get();
    assert!(INTERRUPT.take().is_none());

    drop((allocated, held));
    memory.reclaim()?;
    let usage = memory.stats().device;
    assert_eq!((usage.used, usage.pending, memory.validate()), (0, 0, Ok(())));
    Ok(sections)
}

#[test]
fn nothing_spins_or_leaks_wherever_it_lands_and_live_blocks_add_no_work() -> Result<()> {
    let uninterrupted = allocate_interrupted(10, usize::MAX)?;
    for nth in 1..=uninterrupted {
        assert_eq!(allocate_interrupted(10, nth)?, allocate_interrupted(10_000, nth)?);
    }
    Ok(())
}
