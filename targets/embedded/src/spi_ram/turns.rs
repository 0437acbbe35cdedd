//! A mutex that masks no interrupt while it is held, and whose waiters use a [`Wait`].
#![allow(unsafe_code)]

use core::cell::{Cell, UnsafeCell};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::SeqCst;

use crate::Wait;
use crate::sync::AtomicBool;

/// A value that tasks use one at a time.
pub struct Turns<T> {
    taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a `Turn`, of which there is one at a time.
unsafe impl<T: Send> Sync for Turns<T> {}

impl<T> Turns<T> {
    pub const fn new(value: T) -> Self {
        Self { taken: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    /// The next turn, or `None` if `wait` gives up first.
    pub fn take<'a, W: Wait>(&'a self, wait: &'a W) -> Option<Turn<'a, T, W>> {
        // Looking takes the turn, so that a waiter who is woken and then beaten to it waits on.
        let mine = Cell::new(false);
        let take = || {
            mine.set(mine.get() || self.try_take());
            mine.get()
        };
        if !take() {
            wait.until(&take);
        }
        take().then(|| Turn { turns: self, wait, unique: PhantomData })
    }

    fn try_take(&self) -> bool {
        #[cfg(target_has_atomic = "32")]
        let was_taken = self.taken.swap(true, SeqCst);
        #[cfg(not(target_has_atomic = "32"))]
        let was_taken = critical_section::with(|_| {
            let was_taken = self.taken.load(SeqCst);
            self.taken.store(true, SeqCst);
            was_taken
        });
        !was_taken
    }
}

/// The use of the value, until this is dropped.
pub struct Turn<'a, T, W: Wait> {
    turns: &'a Turns<T>,
    wait: &'a W,
    unique: PhantomData<&'a mut T>,
}

impl<T, W: Wait> Deref for Turn<'_, T, W> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this turn set `taken`, so there is no other until it is dropped.
        unsafe { &*self.turns.value.get() }
    }
}

impl<T, W: Wait> DerefMut for Turn<'_, T, W> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and the turn is borrowed uniquely.
        unsafe { &mut *self.turns.value.get() }
    }
}

impl<T, W: Wait> Drop for Turn<'_, T, W> {
    fn drop(&mut self) {
        // Without a swap, a store from another core could land between `try_take`'s two steps.
        #[cfg(not(target_has_atomic = "32"))]
        critical_section::with(|_| self.turns.taken.store(false, SeqCst));
        #[cfg(target_has_atomic = "32")]
        self.turns.taken.store(false, SeqCst);
        self.wait.notify();
    }
}
