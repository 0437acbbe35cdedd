//! One real kernel, on whichever backend a memory has.
#![allow(unsafe_code)]

mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(all(feature = "metal", target_vendor = "apple"))]
mod metal;
#[cfg(feature = "opencl")]
mod opencl;
mod sim;

use std::any::Any;
use std::fmt;

use hetmem::backend::{Fault, Place, QueueId};
use hetmem::{DeviceMut, DeviceRef, Error, Memory, Pod, Result};

/// What the kernel does to each byte. It takes 256 steps to come back, so a kernel that ran too
/// often or too seldom shows.
#[inline]
pub const fn step(byte: u8) -> u8 {
    byte.wrapping_mul(5).wrapping_add(3)
}

/// The part of the suite that differs from backend to backend.
pub trait Launcher: Send + Sync {
    /// Submits a kernel that sets each of `len` bytes at `to` to the [`step`] of the one at `from`.
    ///
    /// # Safety
    ///
    /// The ranges are not empty, and are either the same or disjoint. Both are live memory of
    /// this launcher's device, which nothing else writes, nor reads at `to`, until the kernel ends.
    unsafe fn launch(&self, queue: QueueId, to: Place, from: Place, len: u64) -> Result<()>;

    /// A new queue of the driver's own, for [`Memory::adopt_queue`], if it has such things.
    fn native_queue(&self) -> Result<Option<Box<dyn Any>>> {
        Ok(None)
    }

    /// Stops a queue's work or lets it go on, and says whether the device can do that.
    fn stall(&self, _queue: QueueId, _stalled: bool) -> bool {
        false
    }

    /// Whether several threads may call the driver at once.
    fn is_thread_safe(&self) -> bool {
        true
    }

    /// The mistakes that the device has noticed.
    fn misuses(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A memory, and kernels for its device.
pub struct Kernels {
    pub(crate) launcher: Box<dyn Launcher>,
    memory: Memory,
}

impl Kernels {
    /// Kernels for one of hetmem's own backends.
    pub fn new(memory: Memory) -> Result<Self> {
        #[cfg(feature = "cuda")]
        if memory.backend_as::<hetmem::cuda::Cuda>().is_some() {
            return Ok(Self { launcher: Box::new(cuda::Step::load(&memory)?), memory });
        }
        let launcher = cpu::launcher(&memory).or_else(|| sim::launcher(&memory));
        #[cfg(all(feature = "metal", target_vendor = "apple"))]
        let launcher = launcher.or_else(|| metal::launcher(&memory));
        #[cfg(feature = "opencl")]
        let launcher = launcher.or_else(|| opencl::launcher(&memory));
        let launcher = launcher.ok_or(Fault::unsupported("the suite's kernel"))?;
        Ok(Self { launcher, memory })
    }

    /// Kernels for any backend.
    ///
    /// # Safety
    ///
    /// `launcher` is for the device of `memory`, and its kernel touches only the bytes that it is
    /// given, in order on the queue that it is given.
    pub unsafe fn with_launcher(memory: Memory, launcher: Box<dyn Launcher>) -> Self {
        Self { launcher, memory }
    }

    /// The memory.
    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// The launcher, for another to wrap.
    pub fn launcher(&self) -> &dyn Launcher {
        &*self.launcher
    }

    /// The mistakes that the device has noticed. Only the simulator notices any.
    pub fn misuses(&self) -> Vec<String> {
        self.launcher.misuses()
    }

    /// Submits a kernel that replaces each byte by its [`step`].
    pub fn step<T: Pod>(&self, guard: &mut DeviceMut<'_, T>) -> Result<()> {
        self.check_owner(guard.memory())?;
        // SAFETY: the guard holds the range for writing, and its fence follows the kernel.
        unsafe { self.launch(guard.queue_id(), guard.place(), guard.place(), guard.byte_len()) }
    }

    /// Submits a kernel that sets each byte of `to` to the [`step`] of that of `from`.
    pub fn step_into<T: Pod>(
        &self,
        to: &mut DeviceMut<'_, T>,
        from: &DeviceRef<'_, T>,
    ) -> Result<()> {
        self.check_owner(to.memory())?;
        self.check_owner(from.memory())?;
        if (to.queue_id(), to.len()) != (from.queue_id(), from.len()) {
            return Err(Error::Invalid("a kernel's guards have one queue and one length"));
        }
        // SAFETY: the guards hold the ranges, which their borrows show to be disjoint, and both
        // fences follow the kernel.
        unsafe { self.launch(to.queue_id(), to.place(), from.place(), to.byte_len()) }
    }

    /// # Safety
    ///
    /// As for [`Launcher::launch`], but the ranges may be empty.
    pub(crate) unsafe fn launch(
        &self,
        queue: QueueId,
        to: Place,
        from: Place,
        len: u64,
    ) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { self.launcher.launch(queue, to, from, len) }
    }

    fn check_owner(&self, memory: &Memory) -> Result<()> {
        (*memory == self.memory).then_some(()).ok_or(Error::OtherMemory)
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernels").field(&self.memory).finish()
    }
}
