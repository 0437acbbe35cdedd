//! The longest that buffers hold their lock, which in firmware masks interrupts.
#![allow(unsafe_code)]

use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use fastrand::Rng;
use heapless::Vec;
use hetmem::embedded::{Dram, Region, Wait, cache::Cache};
use hetmem::{Align, Config, Error, Fixed, Lock, Manager, Result};

use crate::MOST_LIVE;
use crate::machine::retired;

/// Buffers that are replaced, for each number of live ones.
const REPLACEMENTS: usize = 2000;
const LINE: usize = 32;
const LONGEST_BUFFER: usize = 8 * LINE;
const RAM_BYTES: usize = 4 << 20;

pub type Memory<const BUFFERS: usize> =
    Manager<Dram<IdleCache, NoWait>, CountingLock, Fixed<BUFFERS>>;

static mut RAM: [MaybeUninit<u8>; RAM_BYTES] = [MaybeUninit::uninit(); RAM_BYTES];

static MEMORY: Memory<{ MOST_LIVE + 8 }> = {
    // SAFETY: nothing else names `RAM`.
    let ram = unsafe { Region::from_raw("RAM", &raw mut RAM) };
    // SAFETY: QEMU models no cache.
    Manager::new(unsafe { Dram::new([ram], IdleCache, NoWait) }, Config::new())
};

static LONGEST: AtomicU32 = AtomicU32::new(0);

/// Keeps the longest time that it was held in [`LONGEST`].
pub struct CountingLock;

// SAFETY: the program runs on one core, and never enables interrupts.
unsafe impl Lock for CountingLock {
    const UNLOCKED: Self = Self;

    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        let start = retired();
        let result = body();
        LONGEST.fetch_max(retired().wrapping_sub(start), Relaxed);
        result
    }
}

/// Makes buffers track cache lines. The maintenance itself runs outside the lock.
pub struct IdleCache;

// SAFETY: QEMU models no cache, and no device touches the RAM.
unsafe impl Cache for IdleCache {
    const GRANULE: Option<Align> = Align::new(LINE as u64);

    unsafe fn clean(&self, _start: *mut u8, _len: usize) {}

    unsafe fn invalidate(&self, _start: *mut u8, _len: usize) {}

    fn barrier(&self) {}
}

/// Gives up at once, since no interrupt is going to signal.
pub struct NoWait;

impl Wait for NoWait {
    fn until(&self, _done: &dyn Fn() -> bool) {}
}

/// The most instructions in one hold of the lock, for each kind of call.
#[derive(Clone, Copy, Default)]
pub struct Masked {
    pub allocate: u32,
    pub guard: u32,
    pub signal: u32,
    pub free: u32,
    /// Allocating after every buffer was freed while the device had it.
    pub reclaim: u32,
    pub refuse: u32,
}

fn watch<R>(worst: &mut u32, call: impl FnOnce() -> R) -> R {
    LONGEST.store(0, Relaxed);
    let result = call();
    *worst = LONGEST.load(Relaxed).max(*worst);
    result
}

/// The longest hold in the memory's first allocation, which sets up its pool.
pub fn first_allocation() -> Result<u32> {
    let mut worst = 0;
    watch(&mut worst, || MEMORY.alloc::<u8>(1))?;
    Ok(worst)
}

/// The worst cases with `live` buffers.
#[inline(never)]
pub fn exercise(live: usize) -> Result<Masked> {
    let (mut worst, mut rng) = (Masked::default(), Rng::with_seed(0));
    let queue = MEMORY.queue()?;
    // SAFETY: no transfer is ever started.
    let signal = || unsafe { MEMORY.backend().signal_all(queue.id()) };
    let allocate = |worst: &mut u32, rng: &mut Rng| {
        watch(worst, || MEMORY.alloc::<u8>(rng.usize(1..=LONGEST_BUFFER)))
    };
    let mut buffers = Vec::<_, MOST_LIVE>::new();
    for _ in 0..live {
        buffers.extend([allocate(&mut worst.allocate, &mut rng)?]);
    }

    for _ in 0..REPLACEMENTS {
        let mut buffer = allocate(&mut worst.allocate, &mut rng)?;
        let (byte, len) = (rng.u8(..), buffer.len());
        let start = rng.usize(..len);
        let part = start..rng.usize(start + 1..=len);
        watch(&mut worst.guard, || buffer.write(..).map(|mut bytes| bytes.fill(byte)))?;
        watch(&mut worst.guard, || buffer.device_mut(part, &queue).map(drop))?;
        assert!(watch(&mut worst.guard, || buffer.map(..).try_now().is_err()), "it is in flight");
        watch(&mut worst.signal, signal);
        let intact = || buffer.read(..).map(|bytes| bytes.iter().all(|&read| read == byte));
        assert!(watch(&mut worst.guard, intact)?, "a buffer lost its bytes");

        let mut old = core::mem::replace(&mut buffers[rng.usize(..live)], buffer);
        if rng.bool() {
            watch(&mut worst.guard, || old.device_mut(.., &queue).map(drop))?;
        }
        watch(&mut worst.free, || drop(old));
    }

    for mut buffer in buffers.drain(..) {
        watch(&mut worst.guard, || buffer.device_mut(.., &queue).map(drop))?;
        watch(&mut worst.free, || drop(buffer));
    }
    let nearly_all = || MEMORY.alloc::<u8>(RAM_BYTES - 2 * LINE).map(drop);
    assert!(matches!(watch(&mut worst.refuse, nearly_all), Err(Error::OutOfMemory(_))));
    watch(&mut worst.signal, signal);
    watch(&mut worst.reclaim, nearly_all)?;
    let usage = MEMORY.stats().device;
    assert_eq!((usage.used, usage.pending), (0, 0), "a buffer leaked");
    Ok(worst)
}
