//! The two ways for a buffer to refer to its memory.

use core::fmt;

use super::engine::Engine;
use super::{Inspect, Manager, Storage};
use crate::Lock;
use crate::backend::Backend;

/// Proves that a call comes from this crate: bounds expose a sealed trait's methods to anyone.
#[derive(Debug)]
pub struct Private(());

/// What seals [`Handle`](crate::Handle).
pub trait Backed: Clone {
    fn engine(&self, _: Private) -> &(impl Engine + ?Sized);
}

#[inline]
pub fn engine<H: Backed>(handle: &H) -> &(impl Engine + ?Sized) {
    handle.engine(Private(()))
}

/// A backend could hold another memory at its own address, but that one is smaller.
#[inline]
pub fn is_same_memory(a: &impl Backed, b: &impl Backed) -> bool {
    let (a, b) = (engine(a), engine(b));
    core::ptr::addr_eq(a, b) && size_of_val(a) == size_of_val(b)
}

impl<B: Backend, L: Lock, S: Storage> Backed for &Manager<B, L, S> {
    #[inline]
    fn engine(&self, _: Private) -> &(impl Engine + ?Sized) {
        *self
    }
}

/// A memory on any backend: cheap to clone, and free to go to any thread.
///
/// `hetmem::open()` gives one on the best device present. It hands out [`Buffer`](crate::Buffer)s
/// and [`Queue`](crate::Queue)s, which keep it alive. When the last of them all goes, that drop
/// waits for the device and releases the regions.
#[derive(Clone)]
pub struct Memory(Shared);

#[derive(Clone)]
enum Shared {
    Static(&'static (dyn Engine + Send + Sync)),
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    Counted(alloc::sync::Arc<dyn Engine + Send + Sync>),
}

impl Backed for Memory {
    #[inline]
    fn engine(&self, _: Private) -> &(impl Engine + ?Sized) {
        match &self.0 {
            Shared::Static(engine) => *engine,
            #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
            Shared::Counted(engine) => &**engine,
        }
    }
}

#[cfg(feature = "std")]
impl Memory {
    /// A memory on `backend`, with the default settings.
    ///
    /// **Cost:** never blocks; one allocation on the heap. Regions are obtained when buffers need
    /// them.
    pub fn new(backend: impl Backend + Send + Sync) -> Self {
        Self::with_config(backend, super::Config::new())
    }

    /// A memory on `backend`, with tables that grow, and a lock that spins briefly and then sleeps.
    ///
    /// **Cost:** never blocks; one allocation on the heap. Regions are obtained when buffers need
    /// them.
    pub fn with_config(backend: impl Backend + Send + Sync, config: super::Config) -> Self {
        Manager::<_, crate::lock::BriefLock, super::Growable>::new(backend, config).into()
    }
}

impl<B, L, S> From<&'static Manager<B, L, S>> for Memory
where
    B: Backend + Send + Sync,
    L: Lock + Send + Sync,
    S: Storage,
{
    fn from(manager: &'static Manager<B, L, S>) -> Self {
        Self(Shared::Static(manager))
    }
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
impl<B, L, S> From<Manager<B, L, S>> for Memory
where
    B: Backend + Send + Sync,
    L: Lock + Send + Sync + 'static,
    S: Storage,
{
    fn from(manager: Manager<B, L, S>) -> Self {
        Self(Shared::Counted(alloc::sync::Arc::new(manager)))
    }
}

/// Clones of one memory are equal.
impl PartialEq for Memory {
    fn eq(&self, other: &Self) -> bool {
        is_same_memory(self, other)
    }
}

impl Eq for Memory {}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memory")
            .field("device", &engine(self).device().name)
            .finish_non_exhaustive()
    }
}
