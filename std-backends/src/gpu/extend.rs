//! What the backends' extension traits have in common.

use hetmem_core::backend::Backend;
use hetmem_core::{DeviceGuard, Error, Fence, Handle, Queue, Result};

/// Keeps other crates from implementing the extension traits, so that they can gain methods.
pub trait Sealed {}

impl<T, H: Handle, const WRITES: bool> Sealed for DeviceGuard<'_, T, H, WRITES> {}
impl<H: Handle> Sealed for Queue<H> {}
impl Sealed for Fence {}

/// The backend of `memory`, which must be a `B`.
pub(crate) fn backend<B: Backend>(memory: &impl Handle) -> Result<&B> {
    memory.backend_as().ok_or(Error::OtherMemory)
}

/// Whether `fence` is reached. This also refuses a fence of another memory.
pub(crate) fn is_reached(memory: &impl Handle, fence: Fence) -> Result<bool> {
    match memory.reached(fence).try_now() {
        Ok(()) => Ok(true),
        Err(Error::Busy(_)) => Ok(false),
        Err(error) => Err(error),
    }
}
