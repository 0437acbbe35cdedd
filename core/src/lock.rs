//! The locks that a memory or a ring of events can be built on.
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;

/// Mutual exclusion around a memory's tables. It is held only for short, bounded work: nothing
/// waits, copies or calls a driver under it, and the core never takes it twice.
///
/// # Safety
///
/// If the type is `Sync`, no two threads, cores or interrupts are ever inside
/// [`with`](Self::with) at once, and each sees the writes of the one before.
pub unsafe trait Lock {
    /// The lock, not held.
    const UNLOCKED: Self;

    /// Runs `body` while holding the lock.
    ///
    /// **Cost:** may block while another thread or core holds the lock.
    fn with<R>(&self, body: impl FnOnce() -> R) -> R;
}

/// No lock at all, for a memory that one thread uses and no interrupt does. It is not `Sync`.
#[derive(Debug)]
pub struct NoLock(PhantomData<Cell<()>>);

// SAFETY: the type is not `Sync`, so there is nobody to exclude.
unsafe impl Lock for NoLock {
    const UNLOCKED: Self = Self(PhantomData);

    #[inline]
    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        body()
    }
}

/// The program's `critical-section`: the lock for a memory that interrupts use.
#[derive(Debug)]
pub struct CriticalSectionLock(());

// SAFETY: critical sections exclude each other program-wide, with acquire and release ordering.
unsafe impl Lock for CriticalSectionLock {
    const UNLOCKED: Self = Self(());

    #[inline]
    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        critical_section::with(|_| body())
    }
}

/// A spin lock between cores, on targets with compare-and-swap. An interrupt that preempts the
/// holder would spin for ever, so interrupts must not use such a memory.
#[cfg(target_has_atomic = "8")]
#[derive(Debug)]
pub struct SpinLock(spin::mutex::SpinMutex<()>);

// SAFETY: `body` runs while a mutex is held.
#[cfg(target_has_atomic = "8")]
unsafe impl Lock for SpinLock {
    const UNLOCKED: Self = Self(spin::mutex::SpinMutex::new(()));

    #[inline]
    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        let _held = self.0.lock();
        body()
    }
}

/// The standard library's mutex.
#[cfg(feature = "std")]
#[derive(Debug)]
pub struct StdLock(std::sync::Mutex<()>);

// SAFETY: `body` runs while a mutex is held; a poisoned lock's error holds the guard too.
#[cfg(feature = "std")]
unsafe impl Lock for StdLock {
    const UNLOCKED: Self = Self(std::sync::Mutex::new(()));

    #[inline]
    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        let _held = self.0.lock();
        body()
    }
}

/// The lock of a desktop [`Memory`](crate::Memory). Spells are so short that a waiter seldom needs
/// to sleep, so it wakes itself, and unlocking is a plain store: half the cost of a mutex.
#[cfg(feature = "std")]
#[derive(Debug)]
// Waiters read this cache line, so nothing else is on it or on its prefetched twin.
#[repr(align(128))]
pub struct BriefLock(spin::mutex::SpinMutex<()>);

#[cfg(feature = "std")]
impl BriefLock {
    #[cold]
    fn contend(&self) -> spin::mutex::SpinMutexGuard<'_, ()> {
        let mut tries = 0u32;
        loop {
            match tries {
                ..200 => core::hint::spin_loop(),
                200..210 => std::thread::yield_now(),
                // Only sleeping lets a holder of lower priority run.
                _ => std::thread::sleep(core::time::Duration::from_micros(20)),
            }
            if !self.0.is_locked()
                && let Some(held) = self.0.try_lock()
            {
                return held;
            }
            tries = tries.saturating_add(1);
        }
    }
}

// SAFETY: `body` runs while a mutex is held.
#[cfg(feature = "std")]
unsafe impl Lock for BriefLock {
    const UNLOCKED: Self = Self(spin::mutex::SpinMutex::new(()));

    #[inline(always)]
    fn with<R>(&self, body: impl FnOnce() -> R) -> R {
        let _held = self.0.try_lock().unwrap_or_else(|| self.contend());
        body()
    }
}

/// A value behind a [`Lock`].
pub struct Locked<L, T> {
    lock: L,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through `with`, where a `Sync` lock admits one thread at a time.
unsafe impl<L: Lock + Sync, T: Send> Sync for Locked<L, T> {}

impl<L: Lock, T> Locked<L, T> {
    pub const fn new(value: T) -> Self {
        Self { lock: L::UNLOCKED, value: UnsafeCell::new(value) }
    }

    /// `body` must not reach this lock again. Every body in this crate works on the tables
    /// alone, and runs no code of a backend or a user: sinks, handlers and owners are only moved or
    /// cloned there. Tables that grow call the global allocator, which must not use this memory.
    #[inline]
    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the lock excludes other threads and interrupts, and bodies do not nest, so this
        // is the only reference.
        self.lock.with(|| body(unsafe { &mut *self.value.get() }))
    }
}
