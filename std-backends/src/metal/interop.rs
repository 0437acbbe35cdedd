//! The native objects that a program's own kernels need, and its own buffers and events.

use std::sync::Arc;

use hetmem_core::backend::{Fault, Foreign, Place, QueueId};
use hetmem_core::{DeviceGuard, Error, Fence, Handle, Pod, Queue, Result};
use objc2::Message;
use objc2::runtime::ProtocolObject;
use objc2_metal::{
    MTLBuffer, MTLCommandBuffer, MTLCommandBufferStatus, MTLCommandQueue, MTLResource,
    MTLSharedEvent, MTLStorageMode,
};

use super::commands::Held;
use super::{Metal, Object, buffers, refusal};

mod sealed {
    use super::*;

    pub trait Sealed {
        fn target(&self) -> Result<(&Metal, QueueId)>;
    }

    /// A queue itself, and not a guard, which can record a fence only by ending.
    pub trait IsQueue {
        fn record(&self) -> Result<Fence>;
    }
}

/// What a Metal kernel needs from a device guard.
///
/// Commit the kernel to the guard's [queue](QueueExt) while the guard lives, and let it write only
/// through a [`DeviceMut`](hetmem_core::DeviceMut).
pub trait GuardExt: QueueExt {
    /// The buffer that holds the range, and the range's offset in it in bytes. Other buffers share
    /// it. An empty range has none. Makes no driver call.
    ///
    /// # Safety
    ///
    /// The buffer is used only for work on the range, committed as above. objc2-metal would let safe
    /// code fill all of it, purge it, or retain it beyond its memory.
    unsafe fn mtl_buffer(&self) -> Result<(Option<&ProtocolObject<dyn MTLBuffer>>, usize)>;
}

/// Work on a [`Queue`], or on the queue that a device guard is open on. On another backend each
/// method says [`Error::OtherMemory`].
pub trait QueueExt: sealed::Sealed {
    /// Commits a command buffer with what `encode` puts in it, which runs in an autorelease pool.
    /// If the command buffer fails, the memory reports its device lost.
    ///
    /// `encode` ends its encoders, and neither enqueues nor commits anything on the command buffer's
    /// queue. If it returns an error, nothing is committed. Blocks while the queue is full.
    ///
    /// Open guards before this call and drop them after it. A fence or a wait that `encode` puts on
    /// the queue would miss the command buffer, so then the call fails and commits nothing.
    fn mtl_submit<R, E: From<Error>>(
        &self,
        encode: impl FnOnce(&ProtocolObject<dyn MTLCommandBuffer>) -> Result<R, E>,
    ) -> Result<R, E> {
        let (metal, queue) = self.target()?;
        metal.submit(queue, encode)
    }

    /// The command queue, for a program that makes and commits its own command buffers. Fences
    /// follow those too, at the price of a command buffer each, but cannot tell if they failed.
    fn mtl_queue(&self) -> Result<Object<dyn MTLCommandQueue>> {
        let (metal, queue) = self.target()?;
        Ok(metal.queues.expose(queue)?.0.retain())
    }

    /// Makes later work on a [`Queue`] start once `event` has reached `value`, and returns a fence
    /// after that wait. Blocks while the queue is full.
    ///
    /// Finishing or dropping the memory waits for that fence, as for any other.
    fn mtl_follow(&self, event: &ProtocolObject<dyn MTLSharedEvent>, value: u64) -> Result<Fence>
    where
        Self: sealed::IsQueue,
    {
        let (metal, queue) = self.target()?;
        metal.queues.follow(queue, &Arc::new(Held::new(event.retain())), value)?;
        // Without it a dropped queue would seem idle, and the next to get its index would wait too.
        sealed::IsQueue::record(self)
    }
}

impl<T: Pod, H: Handle, const WRITES: bool> sealed::Sealed for DeviceGuard<'_, T, H, WRITES> {
    fn target(&self) -> Result<(&Metal, QueueId)> {
        Ok((backend(self.memory())?, self.queue_id()))
    }
}

impl<T: Pod, H: Handle, const WRITES: bool> QueueExt for DeviceGuard<'_, T, H, WRITES> {}

impl<T: Pod, H: Handle, const WRITES: bool> GuardExt for DeviceGuard<'_, T, H, WRITES> {
    unsafe fn mtl_buffer(&self) -> Result<(Option<&ProtocolObject<dyn MTLBuffer>>, usize)> {
        let metal = backend(self.memory())?;
        if self.byte_len() == 0 {
            return Ok((None, 0));
        }
        // SAFETY: a guard keeps its region live, and the result borrows the guard.
        let buffer = unsafe { metal.buffer(self.place()) };
        Ok((Some(buffer), self.place().offset as usize))
    }
}

impl<H: Handle> sealed::Sealed for Queue<H> {
    fn target(&self) -> Result<(&Metal, QueueId)> {
        Ok((backend(self.memory())?, self.id()))
    }
}

impl<H: Handle> sealed::IsQueue for Queue<H> {
    fn record(&self) -> Result<Fence> {
        self.fence()
    }
}

impl<H: Handle> QueueExt for Queue<H> {}

fn backend(memory: &impl Handle) -> Result<&Metal> {
    memory.backend_as().ok_or(Error::OtherMemory)
}

/// Describes all of a program's own buffer, for [`Buffer::import`](hetmem_core::Buffer::import).
pub fn foreign(buffer: &ProtocolObject<dyn MTLBuffer>) -> Foreign {
    let foreign = Foreign::handle(buffers::handle_of(buffer), 0, buffer.length() as u64);
    match buffer.storageMode() {
        MTLStorageMode::Shared => foreign.with_host(buffer.contents().cast()),
        _ => foreign,
    }
}

/// An event, and the value that it reaches with `fence`, for any queue to wait for. Never signal
/// it. Blocks while the fence's queue is full.
///
/// After a failure the event is raised as after a success, so that no queue is left waiting. Check
/// [`Memory::reached`](hetmem_core::Memory::reached) before trusting what followed it.
pub fn event_of(memory: &impl Handle, fence: Fence) -> Result<(Object<dyn MTLSharedEvent>, u64)> {
    let (metal, mark) = (backend(memory)?, fence.mark());
    // This also refuses a fence of another memory.
    match memory.reached(fence).try_now() {
        Ok(()) | Err(Error::Busy(_)) => Ok((metal.queues.event(mark)?.retain(), mark.value)),
        Err(error) => Err(error),
    }
}

impl Metal {
    /// The buffer in which `place` lies at [`Place::offset`]. Makes no driver call.
    ///
    /// # Safety
    ///
    /// `place` is in a region of this backend, which stays live while the result is borrowed.
    pub unsafe fn buffer(&self, place: Place) -> &ProtocolObject<dyn MTLBuffer> {
        // SAFETY: as promised.
        unsafe { buffers::borrow(place.handle) }
    }

    /// As [`QueueExt::mtl_submit`], for a queue by its name.
    pub fn submit<R, E: From<Error>>(
        &self,
        queue: QueueId,
        encode: impl FnOnce(&ProtocolObject<dyn MTLCommandBuffer>) -> Result<R, E>,
    ) -> Result<R, E> {
        const TAKEN: Fault = refusal("submitting", "the encoding enqueued its command buffer");
        let mut failure = None;
        let submitted = self.queues.submit(queue, |commands| {
            let result = encode(commands).map_err(|error| failure = Some(error));
            let status = commands.status();
            if status == MTLCommandBufferStatus::NotEnqueued {
                return result.map_err(|()| refusal("submitting", "the encoding failed"));
            }
            // It has a place in the queue, which it must not block, and fences have to follow it.
            self.queues.expose(queue)?;
            if status == MTLCommandBufferStatus::Enqueued {
                commands.commit();
            }
            Err(TAKEN)
        });
        submitted.map_err(|fault| failure.unwrap_or_else(|| Error::from(fault).into()))
    }
}
